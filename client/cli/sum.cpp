#include <fmt/format.h>

#include "client/cli/commands.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

int sum(const std::string& socket, const std::string& name) {
  ClientSession session(socket, message::Role::holder);
  fmt::print("{:08x}\n",
             session.call(message::Checksum{session.call(message::Open{.name = name}).handle}).value);
  return 0;
}

}  // namespace gb::cli
