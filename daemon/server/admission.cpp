#include "daemon/server/admission.hpp"

namespace gb {
namespace {

constexpr Millis progress_interval = 500;

}  // namespace

std::optional<Grant> Admission::try_now(const Ask& ask) {
  // A choice between devices needs their true figures from the start.
  if (ask.options.size() == 1) {
    creditors_->read_if_few(ask.options.front().device);
    if (std::optional<Grant> grant = ledger_->try_admit(ask)) return grant;
  }
  holders_->reap_detached();
  creditors_->sweep(ask.devices());
  settle();
  return ledger_->try_admit(ask);
}

Task<Verdict<Grant>> Admission::obtain(const Ask& ask, const Patience& patience) {
  if (std::optional<Grant> grant = try_now(ask)) co_return std::move(*grant);
  std::optional<Grant> after_spilling = co_await residency_->make_room(ask, [&] { return try_now(ask); });
  if (after_spilling) co_return std::move(*after_spilling);
  Wait& wait = *patience.wait;
  if (wait.is_over()) {
    Refusal refusal = ledger_->why_not(ask);
    refusal.spill = residency_->why_not(ask);
    co_return refusal;
  }

  const Lease lease = users_->lease(patience.process->user, {Resource::waiters});
  Verdict<Ticket> ticket = ledger_->enqueue(ask);
  if (!ticket) co_return std::move(ticket.refusal());
  Waiting waiting{&patience};
  waiting_[*ticket] = &waiting;
  creditors_->sweep(ask.devices());  // now that somebody waits, this asks each holder to ring
  settle();

  while (!waiting.verdict && !wait.is_over() && !(patience.is_moot && patience.is_moot())) {
    if (patience.progress) patience.progress(ledger_->queues().place(*ticket), ledger_->why_waiting(*ticket));
    co_await wait.sleep(patience.progress ? progress_interval : forever);
  }
  waiting_.erase(*ticket);
  Verdict<Grant> verdict = waiting.verdict ? std::move(*waiting.verdict) : give_up(*ticket, ask, wait);
  wait_times_[verdict ? verdict->charges.front().device() : verdict.refusal().device].add(wait.elapsed());
  co_return verdict;
}

Refusal Admission::give_up(Ticket ticket, const Ask& ask, const Wait& wait) {
  Refusal refusal = ledger_->why_waiting(ticket);
  refusal.reason = wait.is_over() && !wait.is_cancelled() ? Reason::timed_out : Reason::cancelled;
  ledger_->withdraw(ticket);
  refusal.spill = residency_->why_not(ask);
  return refusal;
}

void Admission::settle() {
  for (Decision& decision : ledger_->settle()) {
    Waiting& waiting = *waiting_.at(decision.ticket);
    waiting.verdict.emplace(std::move(decision.verdict));
    waiting.patience->wait->wake();
  }
}

}  // namespace gb
