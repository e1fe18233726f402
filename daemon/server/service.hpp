// All of the daemon's state, in the order in which its parts depend on each other.
#pragma once

#include "daemon/server/admission.hpp"
#include "daemon/server/refusal_log.hpp"
#include "daemon/server/survey.hpp"
#include "kernels/opencl/discovery.hpp"

namespace gb {

struct Service {
  Service(asio::io_context& context, Supervisor& manager, const cl::Discovery& discovery,
          std::span<const DeviceInfo> managed, Policy first_policy);

  // Puts a new policy in force. A limit that is lowered only stops growth.
  void adopt(Policy new_policy);

  // Leaves the books to the next daemon, and then lets go of everything.
  void hand_over();

  asio::io_context* io;
  Supervisor* supervisor;
  Policy policy;
  Journal journal;
  Journal::Entry machine_entry;
  Ledger ledger;
  Users users{ledger.books(), policy};
  Jobs jobs{ledger.books(), policy, users, journal};
  Creditors creditors{ledger, journal};
  Devices devices;
  Store store{journal};
  Residency residency{*io, ledger, store};
  Holders holders{*io, ledger.books(), users, jobs, creditors, journal};
  Admission admission{ledger, creditors, holders, users, residency};
  Survey survey{*io, ledger.books(), devices, holders, users};
  RefusalLog refusals;
};

}  // namespace gb
