#include <fmt/format.h>

#include "client/cli/commands/commands.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

int release(const std::string& socket, const std::string& job) {
  const std::uint64_t id = parse_count(job, "a job's number");
  const Bytes released = ClientSession(socket, message::Role::observer).call(message::Release{id}).value;
  fmt::print("released {} that job {} had reserved and not used\n", format_bytes(released), id);
  return 0;
}

}  // namespace gb::cli
