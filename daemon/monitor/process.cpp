#include "daemon/monitor/process.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr int so_peerpidfd = 77;  // Linux 6.5

std::string proc_file(const std::string& process, const char* name) {
  constexpr std::size_t max_bytes = std::size_t{1} << 20U;  // status lists up to 65,536 groups
  return read_file("/proc/" + process + "/" + name, max_bytes).value_or("");
}

std::string status_line(const std::string& process, const std::string& key) {
  const std::string status = proc_file(process, "status");
  const std::size_t start = status.find("\n" + key + ":\t");
  if (start == std::string::npos) return "";
  const std::size_t value = start + key.size() + 3;
  return status.substr(value, status.find('\n', value) - value);
}

// What /proc/PID/stat says. It is all empty or 0 if that cannot be read.
struct ProcStat {
  std::string command;
  char state = 0;
  std::uint32_t parent = 0;
  std::uint32_t flags = 0;
  std::uint64_t start_ticks = 0;
};

ProcStat stat_of(std::uint32_t pid) {
  // "PID (COMMAND) STATE PARENT ...", where the command may hold anything, brackets and spaces too.
  const std::string text = proc_file(std::to_string(pid), "stat");
  const std::size_t begin = text.find('(') + 1;
  const std::size_t end = std::min(text.rfind(')'), text.size());
  const auto fields = split(std::string_view(text).substr(end), ' ');
  constexpr std::size_t last_field = 20;
  if (fields.size() <= last_field) return {};
  return {.command = printable(trim(std::string_view(text).substr(begin, end - begin))),
          .state = fields[1].front(),
          .parent = parse_number<std::uint32_t>(fields[2]).value_or(0),
          .flags = parse_number<std::uint32_t>(fields[7]).value_or(0),
          .start_ticks = parse_number<std::uint64_t>(fields[last_field]).value_or(0)};
}

// Empty, with errno set to ESRCH, if there is no such process; and with another if the kernel has no pidfds.
Fd open_pidfd(std::uint32_t pid) {
  Fd opened(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!opened && (errno == EINVAL || errno == ENOENT)) errno = ESRCH;  // the number is a thread's by now
  if (!opened && errno != ENOSYS && errno != EPERM && errno != ESRCH)
    throw_errno("cannot watch process " + std::to_string(pid));
  return opened;
}

// It is read for every holder every few seconds, and /proc/PID/stat would take five system calls for its one.
std::optional<clockid_t> processor_clock_of(std::uint32_t pid) {
  clockid_t clock{};
  // Pid 0 is a process outside our namespace. To the system it would mean this one.
  if (pid == 0 || clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0) return std::nullopt;
  return clock;
}

class PidfdWatch final : public ProcessWatch {
 public:
  // The pidfd is empty where the kernel has none.
  PidfdWatch(asio::io_context& io, std::uint32_t pid, Fd pidfd)
      : pid_(pid), processor_clock_(processor_clock_of(pid)), pidfd_(io) {
    ProcStat stat = stat_of(pid);
    start_ticks = stat.start_ticks;
    command = std::move(stat.command);
    reports_death = static_cast<bool>(pidfd);
    if (!pidfd) return;
    pidfd_.assign(pidfd.get());
    descriptor_ = pidfd.release();  // only now, since Asio may have failed to take it
    await_death();
  }

  [[nodiscard]] bool has_ended() const override {
    if (pollfd entry{.fd = descriptor_, .events = POLLIN}; reports_death) return poll(&entry, 1, 0) > 0;
    return pid_ == 0 || (kill(static_cast<pid_t>(pid_), 0) != 0 && errno == ESRCH) ||
           !is(start_ticks, start_ticks_of(pid_));
  }
  [[nodiscard]] bool is_exiting() const override {
    constexpr std::uint32_t pf_exiting = 4;
    return (stat_of(pid_).flags & pf_exiting) != 0;
  }
  [[nodiscard]] bool is_stopped() const override {
    const char state = stat_of(pid_).state;
    return state == 'T' || state == 't';
  }
  [[nodiscard]] std::optional<Millis> processor_time() const override {
    timespec time{};
    if (!processor_clock_ || clock_gettime(*processor_clock_, &time) != 0) return std::nullopt;
    return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  }
  // Where /proc hides it, a stranger with its pid is taken for it: that is the safe mistake.
  static bool is(std::uint64_t ticks, std::uint64_t other) {
    return ticks == 0 || other == 0 || ticks == other;
  }

 private:
  void await_death() {
    pidfd_.async_wait(Descriptor::wait_read, [this, alive = std::weak_ptr(alive_)](const auto& cancelled) {
      if (cancelled || alive.expired()) return;
      // Asio may hand an event for a descriptor that has just closed to the next one that is opened.
      if (!has_ended()) return await_death();
      if (const auto notify = on_death) notify();  // a copy, since it destroys this watch
    });
  }

  std::uint32_t pid_;
  std::optional<clockid_t> processor_clock_;
  int descriptor_ = -1;
  Descriptor pidfd_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

Credentials credentials_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) throw_errno("cannot identify a client");
  Credentials credentials{.pid = static_cast<std::uint32_t>(peer.pid), .uid = peer.uid};
  size = 0;
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, credentials.gids.data(), &size) != 0 &&
         errno != ENOPROTOOPT) {
    if (errno != ERANGE) throw_errno("cannot read a client's groups");
    credentials.gids.resize(size / sizeof(gid_t));
  }
  if (!credentials.is_in(peer.gid)) credentials.gids.push_back(peer.gid);
  return credentials;
}

bool is_admin(const Credentials& peer) {
  if (peer.pid == 0 || (peer.uid != 0 && peer.uid != geteuid())) return false;
  // A process has one pid for each namespace that it is in, down from that of /proc.
  const auto depth = [](const std::string& process) {
    return split(status_line(process, "NSpid"), '\t').size();
  };
  return depth(std::to_string(peer.pid)) == depth("self");
}

std::unique_ptr<ProcessWatch> watch_peer(asio::io_context& io, int socket, std::uint32_t pid) {
  int number = -1;
  socklen_t size = sizeof number;
  Fd pidfd(getsockopt(socket, SOL_SOCKET, so_peerpidfd, &number, &size) == 0 ? number : -1);
  if (!pidfd && pid != 0) {
    pidfd = open_pidfd(pid);
    if (!pidfd && errno == ESRCH) throw_errno("cannot watch process " + std::to_string(pid));
  }
  return std::make_unique<PidfdWatch>(io, pid, std::move(pidfd));
}

std::unique_ptr<ProcessWatch> watch_process(asio::io_context& io, std::uint32_t pid,
                                            std::uint64_t start_ticks) {
  if (static_cast<pid_t>(pid) <= 0) return nullptr;
  auto watch = std::make_unique<PidfdWatch>(io, pid, open_pidfd(pid));
  if (watch->has_ended() || !PidfdWatch::is(watch->start_ticks, start_ticks)) return nullptr;
  watch->start_ticks = start_ticks;
  return watch;
}

std::uint64_t start_ticks_of(std::uint32_t pid) {
  return stat_of(pid).start_ticks;
}

std::uint32_t parent_pid_of(std::uint32_t pid) {
  return stat_of(pid).parent;
}

std::string boot_id() {
  const std::optional<std::string> id = read_file("/proc/sys/kernel/random/boot_id", 64);
  if (!id && errno != ENOENT && errno != EACCES) throw_errno("cannot read the boot's id");
  return std::string(trim(id.value_or("")));
}

std::string command_of(std::uint32_t pid) {
  return printable(trim(proc_file(std::to_string(pid), "comm")));
}

std::optional<std::uint32_t> uid_of(std::uint32_t pid) {
  const std::string uids = status_line(std::to_string(pid), "Uid");  // the real one is the first
  return parse_number<std::uint32_t>(uids.substr(0, uids.find('\t')));
}

}  // namespace gb
