// All of the daemon's state, in the order in which its parts depend on each other.
#pragma once

#include "daemon/server/admission.hpp"
#include "daemon/server/refusal_log.hpp"
#include "daemon/server/survey.hpp"
#include "kernels/opencl/discovery.hpp"

namespace gb {

struct Service {
  Service(asio::io_context& context, const cl::Discovery& discovery, std::span<const DeviceInfo> managed,
          Policy first_policy);

  // Puts a new policy in force. A limit that is lowered only stops growth.
  void adopt(Policy new_policy);

  asio::io_context* io;
  Policy policy;
  Ledger ledger;
  Users users{ledger.books(), policy};
  Jobs jobs{ledger.books(), policy, users};
  Creditors creditors{ledger};
  Devices devices;
  Store store;
  Residency residency{*io, ledger, store};
  Holders holders{*io, ledger.books(), users, jobs, creditors};
  Admission admission{ledger, creditors, holders, users, residency};
  Survey survey{ledger.books(), devices, holders, users};
  RefusalLog refusals;
};

}  // namespace gb
