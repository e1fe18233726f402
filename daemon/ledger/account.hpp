// A party is whatever can be charged: a process, a job, a user, a group or the machine. Parties form a tree,
// like cgroups, and each has one account on each device:
//
//   process -> job -> [outer jobs] -> user -> machine,  and from the outermost job also -> its groups.
//
// An account has a floor (a reservation or a guarantee) and a ceiling (a limit). What it counts for in the
// account above it is its weight: the floor or what is charged, whichever is more. So a job that reserved
// 10 GiB and uses 4 weighs 10 on its user, and can allocate 6 more without anybody else being asked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/ledger/use_meter.hpp"
#include "proto/model/device.hpp"
#include "proto/model/priority.hpp"

namespace gb {

// A request's number in the order of arrival.
using Ticket = std::uint64_t;

struct Account {
  Bytes ceiling = unlimited;
  Bytes max_reserve = unlimited;  // a ceiling on `promised`
  Bytes floor = 0;
  Bytes charged = 0;   // its own charges, and the weights of the accounts below
  Bytes promised = 0;  // the floors of the accounts below
  Bytes used = 0;      // the part of `charged` that is live allocations
  Bytes peak = 0;      // of `used`
  Bytes overhead = 0;  // what it has of the device outside the budget: contexts, open or to come
  Bytes unspent = 0;   // what `charged` would fall by if all credit were taken back, as last noted
  Bytes metered = 0;   // a job's, what its meter counts: reserved or used, but not unspent credit
  Ticket since = 0;    // the request with which its weight last rose from 0; or 0 if that had a fair turn

  [[nodiscard]] Bytes weight() const { return std::max(floor, charged); }
  [[nodiscard]] Bytes promise() const { return std::max(floor, promised); }
  [[nodiscard]] Bytes slack() const { return weight() - charged; }
  [[nodiscard]] Bytes reserved() const { return weight() - used; }
  [[nodiscard]] Account without_unspent() const {
    Account account = *this;
    account.charged = saturating_sub(charged, unspent);
    return account;
  }
};

enum class Scope : std::uint8_t { process, job, user, group, machine };

struct Party;
// A party lives as long as its charges and the parties below it.
using PartyRef = std::shared_ptr<Party>;

struct Party {
  Scope scope;
  std::uint32_t pid = 0;
  std::uint64_t id = 0;  // a job's number, a uid or a gid
  std::string name;
  PartyRef parent;
  std::vector<std::uint32_t> gids;  // an outermost job's, whether they have an account or not
  std::vector<PartyRef> groups;
  std::vector<Account> accounts;  // by device index
  std::size_t slot = 0;           // in the list of all parties
  std::uint64_t serial = 0;       // in the order of opening
  UseMeter use;                   // a job's or a user's, over all devices

  // A job's.
  Priority priority = Priority::normal;
  Millis started = forever;  // while it is queued
  Millis time_limit = forever;
  bool is_parked = false;  // or on its way out or back; a demand of the job's own is then for its return
  // A user's.
  double share = 1;
  Bytes total_limit = unlimited;
  bool skips_queue = false;  // its requests go before all others
  // A group's: it stands for one member's part of the group.
  bool is_one_member = false;

  [[nodiscard]] bool is_outermost_job() const { return scope == Scope::job && parent->scope == Scope::user; }
  // For a process, a job or a user. For any other it is the party itself.
  [[nodiscard]] const Party& user() const { return scope < Scope::user ? parent->user() : *this; }
  // For a process or a job.
  [[nodiscard]] const Party& job() const { return scope == Scope::process ? *parent : *this; }
  // When its time, or that of a job above it, runs out. A queued job is taken to start now.
  [[nodiscard]] Millis deadline(Millis now) const {
    if (scope > Scope::job) return forever;
    return std::min(saturating_add(std::min(started, now), time_limit), parent->deadline(now));
  }
};

// For a set whose order has an effect. In the order of addresses, the same events could end differently.
struct OldestFirst {
  bool operator()(const Party* one, const Party* other) const { return one->serial < other->serial; }
};

// Which of an account's figures an amount is added to.
enum class Column : std::uint8_t { charged, floor };

// Works out what adding an amount to `start` would do to each account above it, and calls
// visit(party, before, after) for each until that returns false. It changes nothing itself: checking,
// charging, refunding and forecasting are this one walk with different visitors.
// `account_of` gives a party's account, real or hypothetical. A refund is an amount negated modulo 2^64.
template <class AccountOf, class Visit>
void propagate(AccountOf&& account_of, Party& start, Column column, Bytes amount, Visit&& visit) {
  Bytes floor = column == Column::floor ? amount : 0;
  Bytes charged = amount - floor;
  Bytes promised = 0;
  for (Party* party = &start; party != nullptr; party = party->parent.get()) {
    auto&& before = account_of(*party);
    Account after = before;
    after.floor += std::exchange(floor, 0);
    after.charged += charged;
    after.promised += promised;
    charged = after.weight() - before.weight();
    promised = after.promise() - before.promise();
    if (!visit(*party, before, after)) return;
    for (const PartyRef& group : party->groups) {
      auto&& group_before = account_of(*group);
      Account group_after = group_before;
      group_after.charged += charged;
      if (!visit(*group, group_before, group_after)) return;
    }
  }
}

}  // namespace gb
