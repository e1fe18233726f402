#include "daemon/server/peer.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>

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

template <class Number>
std::optional<Number> number(std::string_view text) {
  Number value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
  return value;
}

// Counted from the end of the name, which may hold anything. 0 if it cannot be read.
std::uint64_t stat_field(std::uint32_t pid, std::size_t field) {
  const std::string stat = proc_file(std::to_string(pid), "stat");
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return 0;
  const auto fields = split(std::string_view(stat).substr(name_end), ' ');
  return fields.size() > field ? number<std::uint64_t>(fields[field]).value_or(0) : 0;
}

// Empty, with errno set to ESRCH, if there is no such process; and with another if the kernel has no pidfds.
Fd open_pidfd(std::uint32_t pid) {
  Fd opened(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!opened && (errno == EINVAL || errno == ENOENT)) errno = ESRCH;  // the number is a thread's by now
  if (!opened && errno != ENOSYS && errno != EPERM && errno != ESRCH)
    throw_errno("cannot watch process " + std::to_string(pid));
  return opened;
}

}  // namespace

Peer Peer::of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
    throw_errno("cannot identify a client");
  Peer peer{.pid = static_cast<std::uint32_t>(credentials.pid), .uid = credentials.uid};
  size = 0;
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.gids.data(), &size) != 0 &&
         errno != ENOPROTOOPT) {
    if (errno != ERANGE) throw_errno("cannot read a client's groups");
    peer.gids.resize(size / sizeof(gid_t));
  }
  if (!peer.is_in(credentials.gid)) peer.gids.push_back(credentials.gid);
  return peer;
}

bool Peer::is_in(std::uint32_t gid) const {
  return std::ranges::find(gids, gid) != gids.end();
}

bool Peer::is_admin() const {
  if (pid == 0 || (uid != 0 && uid != geteuid())) return false;
  // A process has one pid for each namespace that it is in, down from that of /proc.
  const auto depth = [](const std::string& process) {
    return split(status_line(process, "NSpid"), '\t').size();
  };
  return depth(std::to_string(pid)) == depth("self");
}

Fd open_pidfd(int socket, std::uint32_t pid) {
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (getsockopt(socket, SOL_SOCKET, so_peerpidfd, &pidfd, &size) == 0) return Fd(pidfd);
  if (pid == 0) return {};
  Fd opened = open_pidfd(pid);
  if (!opened && errno == ESRCH) throw_errno("cannot watch process " + std::to_string(pid));
  return opened;
}

std::optional<Fd> find_process(std::uint32_t pid, std::uint64_t start_ticks) {
  if (static_cast<pid_t>(pid) <= 0) return std::nullopt;
  Fd pidfd = open_pidfd(pid);
  const bool is_absent =
      pidfd ? has_ended(pidfd.get()) : kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH;
  // Where /proc hides it, a stranger with its pid is taken for it: that is the safe mistake.
  const std::uint64_t started = start_ticks_of(pid);
  if (is_absent || (started != 0 && start_ticks != 0 && started != start_ticks)) return std::nullopt;
  return pidfd;
}

bool has_ended(int pidfd) {
  pollfd entry{.fd = pidfd, .events = POLLIN};
  return poll(&entry, 1, 0) > 0;
}

bool is_exiting(std::uint32_t pid) {
  constexpr std::uint32_t pf_exiting = 4;
  constexpr std::size_t flags_field = 7;
  return (stat_field(pid, flags_field) & pf_exiting) != 0;
}

std::uint64_t start_ticks_of(std::uint32_t pid) {
  constexpr std::size_t start_field = 20;
  return stat_field(pid, start_field);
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
  return number<std::uint32_t>(status_line(std::to_string(pid), "Uid"));
}

bool in_first_pid_namespace() {
  constexpr ino_t first_namespace = 0xeffffffc;
  struct stat link{};
  return stat("/proc/self/ns/pid", &link) == 0 && link.st_ino == first_namespace;
}

}  // namespace gb
