// Shows each holder, on its credit page, the most that it could hold on each device. A program that asks its
// driver how much memory is free is then answered with no request, and nobody's credit is taken back for it.
//
// The figure counts all unspent credit as free, since that is taken back before anyone is refused. It
// includes what the holder has spent itself, so its own allocations and frees never outdate it. What others
// do can: a change in the ledger shows after a short pause, and what they spend from their credit, or refund
// to it, at the next round.
//
// An update reads and writes every page. The pause between two therefore grows with the number of pages and
// accounts, which keeps their share of the daemon's time the same however many holders there are.
#pragma once

#include "daemon/core/sessions.hpp"

namespace gb {

class AvailabilityPublisher {
 public:
  AvailabilityPublisher(Ledger& ledger, CreditReclaimer& credit, const Sessions& sessions)
      : ledger_(&ledger), credit_(&credit), sessions_(&sessions) {}

  // Updates the pages if the ledger has changed and the pause is over. Returns when it must next be called.
  Millis run(Millis now);
  // At each round: reads the pages, and updates them if anything has changed, whatever the pause.
  void poll(Millis now);
  // Brings the ledger's used and unspent bytes up to date for a brief report, at a bounded cost: among many
  // sessions, only those of the asker, if there is one.
  void read_few(const Process* asker, Millis now);
  // For a new holder, which may look at its page before the next update.
  void introduce(const Session& session, Millis now);

 private:
  void update(Millis now);
  void publish(const Session& session) const;

  Ledger* ledger_;
  CreditReclaimer* credit_;
  const Sessions* sessions_;
  std::uint64_t published_version_ = 0;
  std::uint64_t published_sessions_ = 0;  // a new one may bring a blank page and no change in the ledger
  Millis next_update_ = 0;
};

}  // namespace gb
