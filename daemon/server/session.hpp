// A session is one copy of the client code in a process, over any number of connections, and owns its claims.
#pragma once

#include "daemon/buffers/store.hpp"
#include "daemon/server/credit.hpp"
#include "daemon/server/processes.hpp"

namespace gb {

// What a handle stands for.
struct Claim {
  BufferRef buffer;
  Pin attachment;
  Grant reservation;
  Lease lease;
  Journal::Entry entry;

  // Null for a reservation.
  [[nodiscard]] const Buffer* target() const { return attachment ? attachment.get() : buffer.get(); }
};

// What a buffer takes of its owner's bounds.
std::vector<Resource> resources_of(const Buffer& buffer);

// unannounced -> settled,  and after a restart  [foundling ->] inherited -> settled.
enum class Standing : std::uint8_t {
  unannounced,  // its id has not been sent, so nobody can come back to it
  settled,
  inherited,  // from an earlier daemon, and not yet known to have this one's page
  foundling,  // the same, yet not in the journal; and it has not said what it holds
};

struct Session {
  Journal* journal = nullptr;
  std::uint64_t id = 0;
  Standing standing = Standing::unannounced;
  ProcessRef process;              // null once the session has ended
  std::unique_ptr<Credit> credit;  // a launcher has none
  Lease lease;
  std::map<std::uint64_t, Claim> claims;
  std::uint64_t next_handle = 1;
  std::set<Connection*> connections;
  Journal::Entry entry;

  [[nodiscard]] bool predates_daemon() const { return standing >= Standing::inherited; }
  // Its holder is on an earlier daemon's page. That is so again if the new one was dropped on the way.
  [[nodiscard]] bool is_adrift() const {
    return predates_daemon() && credit && (!credit->is_lent() || credit->was_unmapped());
  }
  [[nodiscard]] bool holds_within(const Job& job) const { return credit && process->job->is_within(job); }
  // Its process has died, or has called exec.
  [[nodiscard]] bool is_gone() const;

  void add_claim(std::uint64_t handle, Claim claim);
  void move_launcher(JobRef job);
  // After a change to the session, or to one of its claims.
  void write_down();
  void write_down(std::uint64_t handle);
};
using SessionRef = std::shared_ptr<Session>;

}  // namespace gb
