#include "proto/model/error.hpp"

#include <array>
#include <cerrno>
#include <cstring>

namespace gb {

std::string errno_text(int number) {
  std::array<char, 128> space{};
  return strerror_r(number, space.data(), space.size());
}

void throw_errno(const std::string& what, Cause cause) {
  const int number = errno;
  throw Error(cause, what + ": " + errno_text(number));
}

int exit_code::of(Cause cause) {
  switch (cause) {
    case Cause::invalid:
      return usage;
    case Cause::no_daemon:
      return no_daemon;
    case Cause::exhausted:
      return refused;
    case Cause::denied:
      return denied;
    case Cause::bad_config:
      return bad_config;
    default:
      return failure;
  }
}

}  // namespace gb
