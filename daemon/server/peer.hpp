// Who is at the other end of a socket, by the kernel's word and never the client's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/system/handles.hpp"

namespace gb {

struct Peer {
  std::uint32_t pid = 0;  // 0 if it is outside our PID namespace
  std::uint32_t uid = 0;
  std::vector<std::uint32_t> gids;

  static Peer of(int socket);
  [[nodiscard]] bool is_in(std::uint32_t gid) const;
  // Root or the daemon's own user; but root in a container is not the machine's.
  [[nodiscard]] bool is_admin() const;
};

// Becomes readable when the peer has ended, and the driver has its memory back. Empty if the kernel
// cannot give one; throws if the peer has gone already.
Fd open_pidfd(int socket, std::uint32_t pid);
// The same for a process that is known only from the journal; nothing if it has ended.
std::optional<Fd> find_process(std::uint32_t pid, std::uint64_t start_ticks);
bool has_ended(int pidfd);
// From the start of exit(), which drops mappings and descriptors some time before it completes.
bool is_exiting(std::uint32_t pid);

// With the boot's id and the pid, this names one process for ever. 0 if it is not known.
std::uint64_t start_ticks_of(std::uint32_t pid);
// Empty if /proc hides it. Other failures throw: a journal of another boot is thrown away.
std::string boot_id();

// Printable, and empty if it is not known.
std::string command_of(std::uint32_t pid);
std::optional<std::uint32_t> uid_of(std::uint32_t pid);
bool in_first_pid_namespace();

}  // namespace gb
