// The ledger's answers to the requests that wait.
//
// A queue is served in order, and nobody passes its head, with three exceptions. Each is for a job that holds
// memory, because such a job has to finish before it gives any back:
//
// 1. A job that held memory before the head arrived may grow past it (must_yield). Otherwise the head would
//    wait for that job's memory while the job waited behind the head.
// 2. Any holder that fits may pass a head which cannot be served before the waiting holders have been
//    (pass_stuck_head), for the same reason.
// 3. Holders that wait for each other's memory are in a deadlock, and one is refused (break_deadlock).
#include "daemon/ledger/ledger.hpp"

namespace gb {
namespace {

// Quotas that lie side by side, such as two groups' or a user's on two devices, could take turns at being
// full. A waiter that moved from one's queue to the other's would find others let in meanwhile, for ever. So
// it also stays in the queues that it was in, except those of limits wider than any quota now in its way:
// there it would hold up people who have nothing to do with that quota.
void keep_places(std::span<const QueueKey> before, std::vector<QueueKey>& queues) {
  Scope widest = Scope::process;
  for (const QueueKey& key : queues) {
    if (key.party->scope != Scope::machine) widest = std::max(widest, key.party->scope);
  }
  for (const QueueKey& key : before) {
    if (key.party->scope <= widest && std::ranges::find(queues, key) == queues.end()) queues.push_back(key);
  }
}

}  // namespace

Verdict<Ticket> Ledger::enqueue(Demand demand) {
  if (const auto obstacle = drop_impossible(demand))
    return refusal(demand, *obstacle, Reason::never_fits, next_ticket_);
  const Ticket ticket = next_ticket_++;
  Assessment assessment = assess(demand, ticket);
  queues_.add(ticket, std::move(demand));
  queues_.move(ticket, assessment.obstacle, std::move(assessment.queues));
  holders_.add(ticket);
  note_work();
  return ticket;
}

Refusal Ledger::why_waiting(Ticket ticket) const {
  const Waiter& waiter = queues_.waiters().at(ticket);
  return refusal(waiter.demand, waiter.obstacle, waiter.obstacle.reason, ticket);
}

Waiter Ledger::remove(Ticket ticket) {
  holders_.remove(ticket);
  return queues_.remove(ticket);
}

void Ledger::withdraw(Ticket ticket) {
  remove(ticket);
  note_work();
}

void Ledger::review() {
  review_due_ = true;
  note_work();
}

std::vector<Decision> Ledger::serve_waiters() {
  std::vector<Decision> decisions;
  has_work_ = true;  // the loop sees what changes from here on, so nobody need be woken for it
  if (std::exchange(review_due_, false)) review_all(decisions);
  do {
    while (const auto ticket = queues_.next_due()) serve(*ticket, decisions);
  } while (serve_holders(decisions));
  has_work_ = false;
  return decisions;
}

bool Ledger::serve(Ticket ticket, std::vector<Decision>& decisions) {
  const Waiter& waiter = queues_.waiters().at(ticket);
  Assessment assessment = assess(waiter.demand, ticket);
  if (assessment.chosen.empty()) {
    keep_places(waiter.queues, assessment.queues);
    queues_.move(ticket, assessment.obstacle, std::move(assessment.queues));
    holders_.reindex(ticket);
    return false;
  }
  decisions.push_back({ticket, grant(remove(ticket).demand, assessment.chosen, ticket)});
  return true;
}

void Ledger::review_all(std::vector<Decision>& decisions) {
  holders_ = WaitingHolders(tree_, queues_);
  std::vector<Ticket> tickets;
  for (const auto& [ticket, waiter] : queues_.waiters()) tickets.push_back(ticket);
  for (const Ticket ticket : tickets) {
    Demand demand = queues_.remove(ticket).demand;
    if (const auto obstacle = drop_impossible(demand)) {
      decisions.push_back({ticket, refusal(demand, *obstacle, Reason::never_fits, ticket)});
    } else {
      queues_.add(ticket, std::move(demand));
      holders_.add(ticket);
      serve(ticket, decisions);
    }
  }
}

// True if something changed, so that the heads must be looked at again first.
bool Ledger::serve_holders(std::vector<Decision>& decisions) {
  const std::vector<Ticket> holders = holders_.that_may_fit(
      [this](const Party& party, DeviceIndex device) { return available(party, device, out_of_turn); });
  bool has_granted = false;
  for (const Ticket ticket : holders) {
    has_granted = serve(ticket, decisions) || has_granted;
    if (queues_.any_due()) return true;
  }
  return has_granted || pass_stuck_head(holders, decisions) || break_deadlock(decisions);
}

bool Ledger::pass_stuck_head(std::span<const Ticket> holders, std::vector<Decision>& decisions) {
  for (const Ticket ticket : holders) {
    const Waiter& waiter = queues_.waiters().at(ticket);
    const Assessment passing = assess(waiter.demand, out_of_turn);
    if (passing.chosen.empty() || !Forecast::holds_anything(*waiter.demand.party)) continue;
    const auto has_stuck_head = [&](const QueueKey& key) {
      return is_stuck(queues_.head(key).value_or(ticket));
    };
    if (std::ranges::any_of(waiter.queues, has_stuck_head)) {
      decisions.push_back({ticket, grant(remove(ticket).demand, passing.chosen, ticket)});
      return true;
    }
  }
  return false;
}

// A head is stuck if it needs memory that waiters hold, or if in another of its queues it is behind one that
// is stuck.
bool Ledger::is_stuck(Ticket head) const {
  std::set<Ticket> heads{head};
  while (!heads.empty()) {
    const Ticket latest = heads.extract(std::prev(heads.end())).value();
    const Waiter& waiter = queues_.waiters().at(latest);
    if (!holders_.frozen().fits(waiter.demand)) return true;
    for (const QueueKey& key : waiter.queues) {
      if (const auto earlier = queues_.head(key); earlier && *earlier < latest) heads.insert(*earlier);
    }
  }
  return false;
}

// Deadlock detection is the banker's algorithm. Suppose that everybody who is not waiting finishes and gives
// their memory back. Every waiter that fits then is served, and in time finishes too, which may make room for
// more. Repeat until nobody else fits. Whoever is left holds memory and waits for memory that only the others
// who are left can give, so none of them will ever go on. The one that began waiting last is refused, as it
// has the least time in the queue to lose.
bool Ledger::break_deadlock(std::vector<Decision>& decisions) {
  if (!holders_.may_be_deadlocked) return false;
  Forecast forecast = holders_.frozen();
  std::vector<Ticket> left = holders_.all();
  const auto finishes = [&](Ticket ticket) {
    const Demand& demand = queues_.waiters().at(ticket).demand;
    if (Forecast::holds_anything(*demand.party) && !forecast.fits(demand)) return false;
    forecast.thaw(*demand.party);
    return true;
  };
  while (std::erase_if(left, finishes) != 0) {
  }
  holders_.may_be_deadlocked = !left.empty();
  if (left.empty()) return false;

  const Waiter last = remove(left.back());
  const Obstacle obstacle = forecast.obstacle(last.demand, last.obstacle.placement).value_or(last.obstacle);
  decisions.push_back({left.back(), refusal(last.demand, obstacle, Reason::deadlock, left.back())});
  return true;
}

}  // namespace gb
