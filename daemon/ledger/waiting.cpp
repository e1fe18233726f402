// The ledger's answers to the requests that wait.
//
// A queue is served in order (queues.hpp), and nobody passes its head unless that cannot delay it
// (holds.hpp). There are three exceptions. Each is for a job that holds memory, because such a job has to
// finish before it gives any back:
//
// 1. A job that had its turn before the head may grow past it (allowance). Otherwise the head would
//    wait for that job's memory while the job waited behind the head.
// 2. Any holder that fits may pass a head which cannot be served before the waiting holders have been
//    (pass_stuck_head), for the same reason.
// 3. Holders that wait for each other's memory are in a deadlock, and one is refused (break_deadlock).
//    The core parks its job instead, where it can.
#include "daemon/ledger/ledger.hpp"

namespace gb {
namespace {

// How many waiters of each device's queue one pass looks at, which bounds its cost.
constexpr std::size_t backfill_depth = 64;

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

void Ledger::set_fair(bool is_fair) {
  if (is_fair == queues_.is_fair()) return;
  holds_.clear();
  queues_.set_fair(is_fair);
  review();
}

std::vector<Ticket> Ledger::age_waiters(Millis ageing) {
  if (!queues_.is_fair() || queues_.waiters().empty()) return {};
  note_work();
  return queues_.age(ageing);
}

Verdict<Ticket> Ledger::enqueue(Demand demand, bool is_overdue) {
  if (std::optional<Refusal> never = drop_impossible(demand, turn_of(*demand.party)))
    return std::move(*never);
  const Ticket ticket = next_ticket_++;
  queues_.add(ticket, {.demand = std::move(demand), .is_overdue = is_overdue});
  const Demand& added = queues_.waiters().at(ticket).demand;
  Assessment assessment = assess(added, turn_of(*added.party, ticket));
  // One that was queued without being tried may fit. It too waits for its turn.
  for (const Placement& placement : assessment.chosen)
    assessment.queues.emplace_back(tree_.machine(), placement.device, Limit::device);
  queues_.move(ticket, assessment.obstacle, std::move(assessment.queues));
  if (queues_.is_fair()) holds_.claim(queues_.rank(ticket));
  holders_.add(ticket);
  note_work();
  return ticket;
}

Refusal Ledger::why_waiting(Ticket ticket) const {
  const Waiter& waiter = queues_.waiters().at(ticket);
  return refusal(waiter.demand, waiter.obstacle, waiter.obstacle.reason,
                 turn_of(*waiter.demand.party, ticket));
}

std::set<Ticket> Ledger::heads() const {
  std::set<Ticket> tickets = queues_.heads();
  for (const DeviceIndex device : tree_.devices()) {
    if (const auto holder = holds_.holder_of(device)) tickets.insert(holder->ticket);
  }
  return tickets;
}

Waiter Ledger::remove(Ticket ticket) {
  holds_.forget(ticket);
  holders_.remove(ticket);
  return queues_.remove(ticket);
}

void Ledger::withdraw(Ticket ticket) {
  const bool held_any = !holds_.held_by(ticket).empty();
  remove(ticket);
  if (held_any) assign_holds();
  note_work();
}

bool Ledger::set_stalls(std::vector<Stall> stalls) {
  if (stalls == holders_.stalls()) return false;
  holders_.set_stalls(std::move(stalls));
  note_work();
  return true;
}

void Ledger::review() {
  review_due_ = true;
  note_work();
}

std::vector<Decision> Ledger::serve_waiters() {
  std::vector<Decision> decisions;
  has_work_ = true;  // the loop sees what changes from here on, so nobody need be woken for it
  if (std::exchange(review_due_, false)) review_all(decisions);
  queues_.note_new_order();
  while (serve_in_order(decisions) || serve_holders(decisions)) {
  }
  has_work_ = false;
  return decisions;
}

void Ledger::admit(Ticket ticket, std::span<const Placement> chosen, std::vector<Decision>& decisions) {
  const Rank rank = queues_.rank(ticket);
  decisions.emplace_back(ticket, grant(remove(ticket).demand, chosen, rank));
  // The grant counts towards its user's recent use.
  queues_.note_new_order();
  assign_holds();
}

Ledger::Served Ledger::serve(Ticket ticket, std::vector<Decision>& decisions) {
  const Waiter& waiter = queues_.waiters().at(ticket);
  Assessment assessment = assess(waiter.demand, turn_of(*waiter.demand.party, ticket));
  if (!assessment.chosen.empty()) {
    admit(ticket, assessment.chosen, decisions);
    return Served::granted;
  }
  keep_places(waiter.queues, assessment.queues);
  const bool has_moved = queues_.move(ticket, assessment.obstacle, std::move(assessment.queues));
  holders_.reindex(ticket);
  if (has_moved && queues_.is_fair()) holds_.claim(queues_.rank(ticket));
  return has_moved ? Served::moved : Served::stays;
}

// Shares the devices out by the fair order as it now stands. Returns the waiters to backfill from.
std::vector<Rank> Ledger::assign_holds() {
  if (!queues_.is_fair()) return {};
  std::vector<Rank> front = queues_.front_of_devices(backfill_depth);
  if (holds_.assign(front)) ++version_;
  return front;
}

// Looks at the heads that are due, and in the fair order also at the front of each device's queue. True if
// something changed, which may have changed the order too.
bool Ledger::serve_in_order(std::vector<Decision>& decisions) {
  if (!queues_.is_fair()) {
    while (const auto ticket = queues_.next_due()) serve(*ticket, decisions);
    return false;
  }
  std::vector<Rank> candidates = assign_holds();
  for (const Ticket ticket : queues_.due()) candidates.push_back(queues_.rank(ticket));
  if (queues_.any_due()) std::ranges::sort(candidates, std::less());
  for (const Rank& rank : candidates) {
    const Demand& demand = queues_.waiters().at(rank.ticket).demand;
    const auto has_room = [&](const Placement& placement) {
      return placement.size <= available(*demand.party, placement.device, Turn());
    };
    // One that holds a device is looked at in any case: it must let go if a quota is now in its way.
    const bool is_worth_a_look =
        queues_.take_due(rank.ticket) || !holds_.held_by(rank.ticket).empty() || demand.is_met(has_room);
    if (is_worth_a_look && serve(rank.ticket, decisions) != Served::stays) return true;
  }
  return false;
}

void Ledger::review_all(std::vector<Decision>& decisions) {
  holders_.set_stalls(std::exchange(holders_, WaitingHolders(tree_, queues_)).stalls());
  for (const Ticket ticket : queues_.order_of_service()) {
    const Turn turn = turn_of(*queues_.waiters().at(ticket).demand.party, ticket);
    holds_.let_go(ticket);
    Waiter waiter = queues_.remove(ticket);
    if (std::optional<Refusal> never = drop_impossible(waiter.demand, turn)) {
      holds_.forget(ticket);
      decisions.emplace_back(ticket, std::move(*never));
    } else {
      queues_.add(ticket, std::move(waiter));
      holders_.add(ticket);
      serve(ticket, decisions);
    }
  }
}

// True if something changed, so that the heads must be looked at again first.
bool Ledger::serve_holders(std::vector<Decision>& decisions) {
  std::vector<Ticket> holders = holders_.that_may_fit(
      [this](const Party& party, DeviceIndex device) { return available(party, device, Turn()); });
  std::ranges::sort(holders, std::less(), [this](Ticket ticket) { return queues_.rank(ticket); });
  bool has_changed = false;
  for (const Ticket ticket : holders) {
    has_changed = serve(ticket, decisions) != Served::stays || has_changed;
    if (queues_.any_due()) return true;
  }
  return has_changed || pass_stuck_head(holders, decisions) || break_deadlock(decisions);
}

bool Ledger::pass_stuck_head(std::span<const Ticket> holders, std::vector<Decision>& decisions) {
  for (const Ticket ticket : holders) {
    const Waiter& waiter = queues_.waiters().at(ticket);
    const Assessment passing = assess(waiter.demand, {});
    if (passing.chosen.empty() || !Forecast::holds_anything(*waiter.demand.party)) continue;
    if (std::ranges::any_of(waiter.queues, std::bind_front(&Ledger::has_stuck_head, this))) {
      admit(ticket, passing.chosen, decisions);
      return true;
    }
  }
  return false;
}

// A head is stuck if it needs memory that waiters hold, on any of its devices, or if in another of its queues
// it is behind one that is stuck. One that holds a device back counts on that device, whatever room it might
// find on another.
bool Ledger::has_stuck_head(const QueueKey& queue) const {
  std::vector<QueueKey> reached{queue};
  for (std::size_t i = 0; i < reached.size(); ++i) {
    const QueueKey key = reached[i];
    const std::optional<Rank> head = first_in(key);
    if (!head) continue;
    const Waiter& waiter = queues_.waiters().at(head->ticket);
    const Forecast& frozen = holders_.frozen();
    const bool holds_device_back = queues_.is_fair() && key.is_of_device();
    if (!frozen.fits(waiter.demand) ||
        (holds_device_back && frozen.obstacle(waiter.demand, waiter.demand.on(key.device))))
      return true;
    for (const QueueKey& other : waiter.queues) {
      if (first_in(other).value_or(*head) < *head && std::ranges::find(reached, other) == reached.end())
        reached.push_back(other);
    }
  }
  return false;
}

// Deadlock detection is the banker's algorithm. Suppose that everybody who is not waiting finishes and gives
// their memory back. Every waiter that fits then is served, and in time finishes too, which may make room for
// more. Repeat until nobody else fits. Whoever is left holds memory and waits for memory that only the others
// who are left can give, so none of them will ever go on. The one that began waiting last is refused, as it
// has the least time in the queue to lose. A parked job would only ask again, so it is spared if another will
// do.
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
  std::vector<Stall> stalls = holders_.stalls();
  const auto wakes = [&](const Stall& stall) {
    if (!forecast.has_memory_for(stall.device, stall.context_bytes)) return false;
    for (const PartyRef& process : stall.processes) forecast.thaw(*process);
    return true;
  };
  while (std::erase_if(left, finishes) + std::erase_if(stalls, wakes) != 0) {
  }
  holders_.may_be_deadlocked = !left.empty();
  if (left.empty()) return false;

  const auto is_parked = [this](Ticket ticket) {
    return queues_.waiters().at(ticket).demand.party->is_parked;
  };
  if (!std::ranges::all_of(left, is_parked)) std::erase_if(left, is_parked);
  const Turn turn = turn_of(*queues_.waiters().at(left.back()).demand.party, left.back());
  const Waiter last = remove(left.back());
  const Obstacle obstacle = forecast.obstacle(last.demand, last.obstacle.placement).value_or(last.obstacle);
  decisions.emplace_back(left.back(), refusal(last.demand, obstacle, Reason::deadlock, turn));
  return true;
}

}  // namespace gb
