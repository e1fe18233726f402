#include "client/cli/commands.hpp"
#include "client/session/session.hpp"

namespace gb::cli {

int free(const std::string& socket, const std::string& name) {
  Session(socket, message::Role::library).call(message::Remove{name});
  return 0;
}

}  // namespace gb::cli
