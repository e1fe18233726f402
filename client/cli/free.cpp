#include "client/cli/commands.hpp"
#include "client/cli/terminal.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

int free(const std::string& socket, const std::string& name) {
  const std::uint64_t pid = ClientSession(socket, message::Role::holder).remove(name);
  if (pid != 0)
    say("the name is free, but the memory stays charged while it is in use, as it is by pid " +
        std::to_string(pid));
  return 0;
}

}  // namespace gb::cli
