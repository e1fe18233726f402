// The ledger's answers to the requests that wait.
#include "daemon/ledger/ledger.hpp"

namespace gb {
namespace {

// Quotas that lie side by side, such as two groups' or a user's on two devices, could each fill up while a
// waiter stood at the other, for ever. So it keeps the places that it has, except at limits which are wider
// than any quota that is in its way now.
void keep_places(std::span<const Gate> before, std::vector<Gate>& gates) {
  Scope widest = Scope::process;
  for (const Gate& gate : gates) {
    if (gate.party->scope != Scope::machine) widest = std::max(widest, gate.party->scope);
  }
  for (const Gate& gate : before) {
    if (gate.party->scope <= widest && std::ranges::find(gates, gate) == gates.end()) gates.push_back(gate);
  }
}

}  // namespace

Verdict<Ticket> Ledger::enqueue(Ask ask) {
  if (const auto obstacle = drop_hopeless(ask))
    return refusal(ask, *obstacle, Reason::never_fits, next_ticket_);
  const Ticket ticket = next_ticket_++;
  Assessment assessment = assess(ask, ticket);
  queues_.add(ticket, std::move(ask));
  queues_.file(ticket, assessment.obstacle, std::move(assessment.gates));
  unsettle();
  return ticket;
}

Refusal Ledger::why_waiting(Ticket ticket) const {
  const Waiter& waiter = queues_.waiters().at(ticket);
  return refusal(waiter.ask, waiter.obstacle, waiter.obstacle.reason, ticket);
}

void Ledger::withdraw(Ticket ticket) {
  queues_.remove(ticket);
  unsettle();
}

void Ledger::review() {
  review_due_ = true;
  unsettle();
}

std::vector<Decision> Ledger::settle() {
  std::vector<Decision> decisions;
  unsettled_ = true;  // what changes from here on is seen by the loop, and needs no waking
  if (std::exchange(review_due_, false)) review_all(decisions);
  do {
    while (const auto ticket = queues_.next_due()) serve(*ticket, decisions);
  } while (serve_holders(decisions));
  unsettled_ = false;
  return decisions;
}

bool Ledger::serve(Ticket ticket, std::vector<Decision>& decisions) {
  const Waiter& waiter = queues_.waiters().at(ticket);
  Assessment assessment = assess(waiter.ask, ticket);
  if (assessment.chosen.empty()) {
    keep_places(waiter.gates, assessment.gates);
    queues_.file(ticket, assessment.obstacle, std::move(assessment.gates));
    return false;
  }
  decisions.push_back({ticket, grant(queues_.remove(ticket).ask, assessment.chosen, ticket)});
  return true;
}

void Ledger::review_all(std::vector<Decision>& decisions) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, waiter] : queues_.waiters()) tickets.push_back(ticket);
  for (const Ticket ticket : tickets) {
    Ask ask = queues_.remove(ticket).ask;
    if (const auto obstacle = drop_hopeless(ask)) {
      decisions.push_back({ticket, refusal(ask, *obstacle, Reason::never_fits, ticket)});
    } else {
      queues_.add(ticket, std::move(ask));
      serve(ticket, decisions);
    }
  }
}

// True if something changed, so that the heads must be looked at again first.
bool Ledger::serve_holders(std::vector<Decision>& decisions) {
  const std::vector<Ticket> holding = queues_.holding_waiters();
  for (const Ticket ticket : holding) {
    if (serve(ticket, decisions) || queues_.any_due()) return true;
  }
  return !holding.empty() && (unblock_head(holding, decisions) || break_deadlock(holding, decisions));
}

// A holder that would fit need not stay behind a head which cannot go before the waiting holders have.
bool Ledger::unblock_head(std::span<const Ticket> holding, std::vector<Decision>& decisions) {
  std::optional<Forecast> forecast;
  for (const Ticket ticket : holding) {
    const Waiter& waiter = queues_.waiters().at(ticket);
    const Assessment out_of_turn = assess(waiter.ask, 0);
    if (out_of_turn.chosen.empty() || !Forecast(books_).keep_holdings(*waiter.ask.party)) continue;
    if (!forecast) {
      forecast.emplace(books_);
      for (const Ticket other : holding) forecast->keep_holdings(*queues_.waiters().at(other).ask.party);
    }
    const auto has_stuck_head = [&](const Gate& gate) {
      return is_stuck(queues_.head(gate).value_or(ticket), *forecast);
    };
    if (std::ranges::any_of(waiter.gates, has_stuck_head)) {
      decisions.push_back({ticket, grant(queues_.remove(ticket).ask, out_of_turn.chosen, ticket)});
      return true;
    }
  }
  return false;
}

// A head is also stuck if it stands behind one that is, in another of its queues.
bool Ledger::is_stuck(Ticket head, Forecast& forecast) const {
  std::set<Ticket> heads{head};
  while (!heads.empty()) {
    const Ticket latest = heads.extract(std::prev(heads.end())).value();
    const Waiter& waiter = queues_.waiters().at(latest);
    if (!forecast.fits(waiter.ask)) return true;
    for (const Gate& gate : waiter.gates) {
      if (const auto earlier = queues_.head(gate); earlier && *earlier < latest) heads.insert(*earlier);
    }
  }
  return false;
}

// Suppose that everyone who is not waiting finishes, and then every waiter for whom that makes room, and
// so on. Holders that are still left wait for each other, and the one that began last gives way.
bool Ledger::break_deadlock(std::vector<Ticket> stuck, std::vector<Decision>& decisions) {
  const auto ask_of = [&](Ticket ticket) -> const Ask& { return queues_.waiters().at(ticket).ask; };
  while (true) {
    Forecast forecast(books_);
    std::erase_if(stuck, [&](Ticket ticket) { return !forecast.keep_holdings(*ask_of(ticket).party); });
    if (std::erase_if(stuck, [&](Ticket ticket) { return forecast.fits(ask_of(ticket)); }) != 0) continue;
    if (stuck.empty()) return false;

    const Waiter victim = queues_.remove(stuck.back());
    const Obstacle obstacle = forecast.obstacle(victim.ask, victim.obstacle.option).value_or(victim.obstacle);
    decisions.push_back({stuck.back(), refusal(victim.ask, obstacle, Reason::deadlock, stuck.back())});
    return true;
  }
}

}  // namespace gb
