// The daemon's rules, with no sockets, wire messages, threads or clocks. The core takes commands, which are
// calls on its parts, and events, which are the calls below. It reaches the world only through Host,
// DeviceMemory, JournalFile, Link and Caller, so the simulator runs exactly the code that the daemon does.
//
// This is where the parts are joined. Each is handed only what it needs, and only parts that are declared
// before it.
#pragma once

#include "daemon/core/availability.hpp"
#include "daemon/core/buffers.hpp"
#include "daemon/core/credit_grants.hpp"
#include "daemon/core/drains.hpp"
#include "daemon/core/park_reclaimer.hpp"
#include "daemon/core/recovery.hpp"
#include "daemon/core/residency.hpp"
#include "daemon/core/steering.hpp"
#include "daemon/core/unmanaged.hpp"

namespace gb {

struct Core {
  // drains.restore() and recovery.replay() come next, and then journal.write_to().
  Core(Host& machine, DeviceTable managed, Policy first_policy);

  // Before a command that does not bring the time with it.
  void set_time(Millis now) { ledger.tree().set_time(now); }
  // Does all that is due: after each command or event, when the host is woken, and at the time that it
  // returned.
  Millis run(Millis now);
  // Makes the ledger's figures exact, for a report.
  void refresh(DeviceSet on, Millis now);
  // Looks for what no event announces. It should be called a few times a second while there are sessions or
  // cluster jobs.
  void poll(Millis now);
  // Puts a new policy in force. A limit that is lowered only stops growth.
  void reload(Policy new_policy);
  // Takes a device out of service, or with no fault puts it back. What is charged on it stays charged.
  void set_fault(DeviceIndex device, std::optional<std::string> fault);
  // Leaves the journal exact for the next daemon, and then lets go of everything.
  void stop();

  // Not for the jobs that are left to the next daemon. Any destructor may call it, so it must only take note.
  std::function<void(const FinishedJob&)> on_finished;

  Host* host;
  DeviceTable devices;
  Policy policy;
  Journal journal;
  Ledger ledger;
  Users users{ledger, policy, host->descriptor_limit};
  BufferStore store{journal};
  Jobs jobs{ledger.tree(), policy, users, journal, *host};
  CreditReclaimer credit{ledger, users, journal};
  Arbiter arbiter{ledger};
  Trimmer trimmer{ledger, arbiter, *host};
  Admission admission{ledger, arbiter, trimmer, users, policy, devices};
  ClusterJobs cluster_jobs{ledger.tree(), jobs, credit, admission, journal, *host};
  Sessions sessions{ledger.tree(), users, jobs, credit, trimmer, admission, cluster_jobs, journal, *host};
  AvailabilityPublisher availability{ledger, credit, sessions};
  Residency residency{store, admission, journal, policy};
  CreditGrants credit_grants{ledger, admission, credit};
  Reservations reservations{ledger.tree(), users, jobs, sessions, admission, credit};
  Steering steering{ledger.tree(), policy, users, jobs, sessions, admission, reservations, *host};
  Drains drains{ledger};
  Accounting accounting{ledger.tree(), users, jobs, sessions, journal};
  Buffers buffers{users, store, admission, credit, devices};
  UnmanagedUse unmanaged{ledger.tree(), policy, sessions, admission, *host};
  Parking parking{ledger.tree(), policy, jobs, sessions, admission, unmanaged, journal, *host};
  ParkReclaimer park_reclaimer{ledger.tree(), policy, jobs, parking};
  Recovery recovery{ledger.tree(), users,      jobs,    store,   sessions, admission, reservations,
                    cluster_jobs,  accounting, parking, journal, devices,  *host};

 private:
  Millis next_exec_check_ = 0;
};

}  // namespace gb
