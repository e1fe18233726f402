#include "client/cli/private_daemon.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "client/cli/guest.hpp"
#include "proto/model/error.hpp"
#include "proto/system/environment.hpp"

namespace gb::cli {
namespace {

constexpr int daemon_lifeline = 3;

std::string make_directory() {
  constexpr std::size_t max_parent_bytes = 70;  // the socket's path must fit
  std::string parent = environment("TMPDIR");
  if (!parent.starts_with('/') || parent.size() > max_parent_bytes) parent = "/tmp";
  std::string directory = parent + "/gpubudget-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) throw_errno("cannot make a directory for the private daemon");
  return directory;
}

// In a session of its own, so that Ctrl-C is the command's alone.
pid_t start(std::vector<std::string> command, const Fd& lifeline) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, lifeline.get(), daemon_lifeline);
  posix_spawn_file_actions_addclosefrom_np(&actions, daemon_lifeline + 1);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = -1;
  posix_spawn(&pid, command[0].c_str(), &actions, &attributes, argv_of(command).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return pid;
}

}  // namespace

PrivateDaemon::PrivateDaemon(const std::vector<std::string>& selectors) {
  std::vector<std::string> command{daemon_program(), "--lifeline", std::to_string(daemon_lifeline),
                                   "--context-idle", "0"};
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot create a socket");
  lifeline_ = Fd(ends[0]);
  Fd theirs(ends[1]);
  const std::string directory = make_directory();
  socket_ = directory + "/socket";
  command.push_back("--socket=" + socket_);
  for (const std::string& selector : selectors) command.push_back("--device=" + selector);
  pid_ = start(std::move(command), std::exchange(theirs, {}));

  std::array<std::byte, 1> ready{};
  if (pid_ > 0 && read_fully(lifeline(), ready, "from the private daemon") == ready.size()) return;
  int status = 0;
  if (pid_ > 0) waitpid(pid_, &status, 0);
  rmdir(directory.c_str());
  const bool disliked_the_options = WIFEXITED(status) && WEXITSTATUS(status) == exit_code::bad_config;
  throw Error(disliked_the_options ? Cause::invalid : Cause::failed, "the private daemon did not start");
}

PrivateDaemon::~PrivateDaemon() {
  lifeline_ = {};
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

}  // namespace gb::cli
