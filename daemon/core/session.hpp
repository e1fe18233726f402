// A session is one copy of the client code in a process, over any number of connections, and owns its claims.
// A holder's session can hold memory. A launcher's only opens a job, or keeps one open.
#pragma once

#include "daemon/core/buffer_store.hpp"
#include "daemon/core/credit.hpp"

namespace gb {

using RequestId = std::uint64_t;

// The hooks and the library in one process have a session each, and share this.
struct Process {
  Credentials credentials;  // after a restart, without the groups
  std::string command;
  JobToken token;       // the one that it came with
  std::string warning;  // why that did not get it into the job
  UserRef user;
  JobRef job;         // a launcher may have none yet
  JobRef queued_job;  // a launcher's, until it starts or the launcher has heard that it will not
  PartyRef party;     // a launcher has none
  std::map<DeviceIndex, Charge> overheads;
  std::string kept_label;  // what to call its kept buffers once it has gone
  std::unique_ptr<ProcessWatch> watch;
  Lease lease;
  std::set<std::uint64_t> sessions;
  std::optional<Millis> processor_time;  // at the last look

  [[nodiscard]] std::uint32_t pid() const { return credentials.pid; }
};
using ProcessRef = std::shared_ptr<Process>;

// What a handle stands for: an open buffer, an attachment, or a reservation.
struct Claim {
  BufferRef buffer;
  Pin attachment;
  Grant reservation;
  Lease lease;
  Journal::Entry entry;

  // Null for a reservation.
  [[nodiscard]] Buffer* target() const { return attachment ? attachment.get() : buffer.get(); }
};

// One of a session's connections.
class Link {
 public:
  virtual ~Link() = default;
  // These four must not call back into the core. The first says that its session has ended.
  virtual void hang_up() = 0;
  virtual void ask_to_trim(DeviceSet devices, Bytes wanted) = 0;
  // Only a keeper's connection passes it on. `cancelled_by` is empty if the job's time is up.
  virtual void ask_to_stop(Millis grace, const std::string& cancelled_by) = 0;
  virtual void order_parking(const ParkOrder& order) = 0;
  // Throws if the process at the other end has gone already.
  virtual std::unique_ptr<ProcessWatch> watch_peer() = 0;
};

// What is known of the thread in a holder's hooks that parks and wakes it.
struct ParkerState {
  Link* link = nullptr;  // null while it is away
  ParkStep step = ParkStep::running;
  std::optional<ParkStep> ordered;  // until it answers

  [[nodiscard]] bool is_at_rest_in(ParkStep wanted) const { return step == wanted && !ordered; }
};

struct Session {
  // new -> current,  and after a restart  [unrecorded ->] recovered -> current.
  enum class State : std::uint8_t {
    unannounced,  // its id has not been sent yet, so nobody can come back to it
    current,
    recovered,   // from an earlier daemon, and not yet known to be on this one's credit page
    unrecorded,  // the same, but the journal had lost it, and it has not yet said what it holds
  };

  Journal* journal = nullptr;
  std::uint64_t id = 0;
  State state = State::unannounced;
  bool is_taken_at_its_word = false;  // for credit that the journal had lost
  ParkerState parker;
  ProcessRef process;              // null once the session has ended
  std::unique_ptr<Credit> credit;  // a launcher has none
  Lease lease;
  std::map<std::uint64_t, Claim> claims;  // by handle
  std::uint64_t next_handle = 1;
  std::vector<Link*> links;
  std::set<RequestId> requests;  // those that wait
  Journal::Entry entry;

  [[nodiscard]] bool predates_daemon() const { return state >= State::recovered; }
  // Its holder is on an earlier daemon's page. That is so again if the new one was dropped on the way.
  [[nodiscard]] bool must_resume() const {
    return predates_daemon() && credit && (!credit->page().is_lent || credit->page().was_unmapped());
  }
  [[nodiscard]] bool is_waiting() const { return !requests.empty(); }
  [[nodiscard]] bool is_parked() const { return credit && credit->is_parked(); }
  [[nodiscard]] bool holds_within(const Job& job) const { return credit && process->job->is_within(job); }
  [[nodiscard]] bool may_be_gone_unreported() const {
    return !process->watch->reports_death || (credit && credit->page().was_unmapped());
  }
  // Its process has died, or has called exec.
  [[nodiscard]] bool is_gone() const;

  // Returns the handle, which is a new one unless one is given.
  std::uint64_t add_claim(Claim claim, std::optional<std::uint64_t> handle = std::nullopt);
  // After a change to the session, or to one of its claims.
  void save();
  void save_claim(std::uint64_t handle);
};
using SessionRef = std::shared_ptr<Session>;

}  // namespace gb
