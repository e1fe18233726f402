#include "client/launch/private_daemon.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "client/launch/environment.hpp"
#include "client/session/channel.hpp"
#include "proto/system/environment.hpp"

namespace gb::launch {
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

// What a service manager tells the unit that `run` is part of. With these, the private daemon would report
// that unit ready, feed its watchdog, fill its descriptor store, and use its directories.
bool is_for_the_parent_unit(const char* assignment) {
  const std::string name(assignment, strchrnul(assignment, '='));
  constexpr std::array patterns{"NOTIFY_*", "LISTEN_*",         "WATCHDOG_*",       "*_DIRECTORY",
                                "FDSTORE",  "JOURNAL_STREAM",   "INVOCATION_ID",    "MAINPID*",
                                "PIDFILE",  "SYSTEMD_EXEC_PID", "MEMORY_PRESSURE_*"};
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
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
  std::vector<std::string> variables;
  for (char** each = environ; *each != nullptr; ++each) {
    if (!is_for_the_parent_unit(*each)) variables.emplace_back(*each);
  }
  pid_t pid = -1;
  posix_spawn(&pid, command[0].c_str(), &actions, &attributes, argv_of(command).data(),
              argv_of(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return pid;
}

}  // namespace

PrivateDaemon::PrivateDaemon(const std::vector<std::string>& selectors) {
  std::vector<std::string> command{beside_this_program("gpubudgetd", "the daemon"), "--lifeline",
                                   std::to_string(daemon_lifeline), "--context-idle", "0"};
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
  if (pid_ <= 0) return;
  shutdown(lifeline(), SHUT_WR);
  pollfd closed{.fd = lifeline(), .events = POLLIN};
  if (poll(&closed, 1, max_silence) > 0) waitpid(pid_, nullptr, 0);
}

}  // namespace gb::launch
