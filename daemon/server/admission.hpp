// Puts requests to the ledger, with what the ledger cannot do for itself: taking unspent credit back
// before anyone is refused or queued, spilling, keeping the time, and waking those whose turn has come.
#pragma once

#include "daemon/buffers/residency.hpp"
#include "daemon/metrics/counts.hpp"
#include "daemon/server/holders.hpp"

namespace gb {

class Admission {
 public:
  // What a waiting request would like besides its answer.
  struct Patience {
    Wait* wait = nullptr;
    ProcessRef process;
    std::function<bool()> is_moot;  // asked on each waking; true ends the wait as cancelled
    std::function<void(std::size_t place, const Refusal& obstacle)> progress;
  };

  struct Waiting {
    const Patience* patience;
    std::optional<Verdict<Grant>> verdict;
  };

  Admission(Ledger& ledger, Creditors& creditors, Holders& holders, Users& users, Residency& residency)
      : ledger_(&ledger),
        creditors_(&creditors),
        holders_(&holders),
        users_(&users),
        residency_(&residency) {}

  std::optional<Grant> try_now(const Ask& ask);
  Task<Verdict<Grant>> obtain(const Ask& ask, const Patience& patience);
  // Hands the ledger's decisions to those who wait for them.
  void settle();

  [[nodiscard]] const Patience& patience_of(Ticket ticket) const { return *waiting_.at(ticket)->patience; }
  [[nodiscard]] const WaitTimes& wait_times() const { return wait_times_; }

 private:
  Refusal give_up(Ticket ticket, const Ask& ask, const Wait& wait);

  Ledger* ledger_;
  Creditors* creditors_;
  Holders* holders_;
  Users* users_;
  Residency* residency_;
  std::map<Ticket, Waiting*> waiting_;
  WaitTimes wait_times_;
};

}  // namespace gb
