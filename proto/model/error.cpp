#include "proto/model/error.hpp"

#include <array>
#include <cerrno>
#include <cstring>

namespace gb {

Cause cause_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->cause() : Cause::failed;
}

std::string errno_text(int number) {
  std::array<char, 128> space{};
  return strerror_r(number, space.data(), space.size());
}

void throw_errno(const std::string& what, Cause cause) {
  const int number = errno;
  throw Error(cause, what + ": " + errno_text(number));
}

int exit_code::of(Cause cause) {
  if (cause == Cause::invalid) return usage;
  if (cause == Cause::no_daemon) return no_daemon;
  if (cause == Cause::exhausted) return refused;
  if (cause == Cause::denied) return denied;
  return cause == Cause::bad_config ? bad_config : failure;
}

}  // namespace gb
