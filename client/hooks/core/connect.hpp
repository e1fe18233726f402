// Decides, at a process's first GPU call, whether it is governed, and connects it to the daemon if so.
#pragma once

#include <memory>

#include "client/session/session.hpp"

namespace gb::hooks {

struct Connection {
  std::unique_ptr<ClientSession> session;  // null if the process is not governed, or if connecting failed
  bool refuses_all = false;                // connecting failed, and that must not free the process
};

// Whether the environment or the container's job file names a job. It does not connect.
bool is_given_a_job();

// Whether the process's daemon has parking on. Asking opens no session, and says nothing if there is no
// daemon.
bool daemon_parks() noexcept;

// Warns on standard error if a limit will not apply as it was asked for.
[[nodiscard]] Connection connect_to_daemon();

}  // namespace gb::hooks
