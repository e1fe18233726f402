// Processes, jobs, users, groups and the machine are all parties, with one account on each device.
// An account has a floor and a ceiling, and weighs max(floor, what is charged below it) on those above:
//   process -> job -> [outer jobs] -> user -> machine,  and from the outermost job also -> its groups.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "proto/model/device.hpp"

namespace gb {

// Orders everything that was ever asked. It is all that the ledger knows of time.
using Ticket = std::uint64_t;

struct Account {
  Bytes ceiling = unlimited;
  Bytes max_reserve = unlimited;  // a ceiling on `promised`
  Bytes floor = 0;
  Bytes charged = 0;   // its own charges, and the weights of the accounts below
  Bytes promised = 0;  // the floors below
  Bytes used = 0;      // the part of `charged` that is live allocations
  Bytes peak = 0;
  Bytes overhead = 0;  // what it has of the device outside the budget: contexts, open or to come
  Ticket since = 0;    // the request with which it began to weigh anything

  [[nodiscard]] Bytes weight() const { return std::max(floor, charged); }
  [[nodiscard]] Bytes promise() const { return std::max(floor, promised); }
  [[nodiscard]] Bytes slack() const { return weight() - charged; }
  [[nodiscard]] Bytes reserved() const { return weight() - used; }
};

enum class Scope : std::uint8_t { process, job, user, group, machine };

struct Party;
// Charges and the parties below keep a party alive.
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

  [[nodiscard]] bool is_outermost_job() const { return scope == Scope::job && parent->scope == Scope::user; }
};

// Where on an account an amount stands.
enum class Column : std::uint8_t { charged, floor };

// Follows an amount from `start` upward, and calls visit(party, before, after) for each account on the
// way until it returns false. Checking, charging, refunding and forecasting are all this one walk.
// `accounts` maps a party to its account. A refund is an amount that has been negated modulo 2^64.
template <class Accounts, class Visit>
void trace(Accounts&& accounts, Party& start, Column column, Bytes amount, Visit&& visit) {
  Bytes floor = column == Column::floor ? amount : 0;
  Bytes charged = amount - floor;
  Bytes promised = 0;
  for (Party* party = &start; party != nullptr; party = party->parent.get()) {
    Account& before = accounts(*party);
    Account after = before;
    after.floor += std::exchange(floor, 0);
    after.charged += charged;
    after.promised += promised;
    charged = after.weight() - before.weight();
    promised = after.promise() - before.promise();
    if (!visit(*party, before, after)) return;
    for (const PartyRef& group : party->groups) {
      Account& group_before = accounts(*group);
      Account group_after = group_before;
      group_after.charged += charged;
      if (!visit(*group, group_before, group_after)) return;
    }
  }
}

}  // namespace gb
