// The waiters whose jobs already hold memory, or have a guarantee to draw on. They are special twice over:
// only they can be served before the head of their queue, and only they can be part of a deadlock.
//
// Both questions come up at every change to an account, so neither may cost a look at every such waiter:
// - They are indexed by size, so that only those which the present room could satisfy are looked at.
// - A forecast with all of them frozen is kept up to date. If there was no deadlock, and a new waiter fits
//   even in that forecast, then there is still none: it can finish first, which leaves things as they were.
//
// Of one process's waiters only the first counts, since the process gives nothing back before that is served.
#pragma once

#include <functional>

#include "daemon/ledger/forecast.hpp"
#include "daemon/ledger/queues.hpp"

namespace gb {

// A job that is charged for its return from parking, but finds the device's memory taken. That happens when
// the books are over the memory: after a cut journal, a lowered budget, or a waking that nobody granted. The
// job is in no queue, yet it gives nothing back until others have.
struct Stall {
  std::vector<PartyRef> processes;
  DeviceIndex device = 0;
  Bytes context_bytes = 0;

  bool operator==(const Stall&) const = default;
};

class WaitingHolders {
 public:
  WaitingHolders(const AccountTree& tree, const Queues& queues)
      : tree_(&tree), queues_(&queues), frozen_(tree) {}

  // For every waiter, holder or not, while it is in the queues.
  void add(Ticket ticket);
  void remove(Ticket ticket);
  // After a waiter has met another obstacle.
  void reindex(Ticket ticket);
  // After an account changed.
  void follow(Party& party, DeviceIndex device);
  void set_stalls(std::vector<Stall> stalls);

  // In order. It leaves out only waiters that `room_for(party, device)` proves not to fit.
  [[nodiscard]] std::vector<Ticket> that_may_fit(
      const std::function<Bytes(const Party&, DeviceIndex)>& room_for) const;
  [[nodiscard]] std::vector<Ticket> all() const;
  [[nodiscard]] const std::vector<Stall>& stalls() const { return stalls_; }
  [[nodiscard]] const Forecast& frozen() const { return frozen_; }

  // Set whenever the shortcut above does not apply. Whoever has made the full search clears it.
  bool may_be_deadlocked = false;

 private:
  struct WaitingJob {
    std::map<Party*, std::set<Ticket>, OldestFirst> askers;
    bool holds = false;  // it stays set while anything in the job waits, which only costs needless looks
  };
  // Waiters below one party, with no floor in between, all draw on the room that this party has.
  using Bucket = std::pair<const Party*, DeviceIndex>;

  void enter(Ticket ticket);
  void index(Ticket ticket);
  void unindex(Ticket ticket);
  void mark_holding(WaitingJob& job);

  const AccountTree* tree_;
  const Queues* queues_;
  Forecast frozen_;
  std::vector<Stall> stalls_;
  std::map<const Party*, WaitingJob> jobs_;  // by outermost job
  std::map<Bucket, std::set<std::pair<Bytes, Ticket>>> by_size_;
  std::map<Ticket, std::vector<std::pair<Bucket, Bytes>>> indexed_;
};

}  // namespace gb
