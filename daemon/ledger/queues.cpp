#include "daemon/ledger/queues.hpp"

namespace gb {
namespace {

const Party* outermost_job(const Party& party) {
  const Party* above = &party;
  while (!above->is_outermost_job()) above = above->parent.get();
  return above;
}

bool has_overhead(const Party& party) {
  return party.scope <= Scope::job &&
         (std::ranges::any_of(party.accounts, &Account::overhead) || has_overhead(*party.parent));
}

bool is_holding(const Party& job, const auto& askers) {
  return std::ranges::any_of(job.accounts, &Account::weight) ||
         std::ranges::any_of(job.parent->accounts, &Account::floor) ||
         std::ranges::any_of(askers, [](const auto& asker) { return has_overhead(*asker.first); });
}

}  // namespace

void Queues::add(Ticket ticket, Ask ask) {
  const Party* job = outermost_job(*ask.party);
  by_job_[job][ask.party.get()].insert(ticket);
  maybe_holding_.insert(job);
  for (const Option& option : ask.options) ++options_on_.at(option.device);
  waiters_.emplace(ticket, Waiter{.ask = std::move(ask)});
}

Waiter Queues::remove(Ticket ticket) {
  Waiter waiter = std::move(waiters_.extract(ticket).mapped());
  for (const Gate& gate : waiter.gates) unfile(ticket, gate);
  for (const Option& option : waiter.ask.options) --options_on_.at(option.device);
  due_.erase(ticket);

  const auto job = by_job_.find(outermost_job(*waiter.ask.party));
  const auto asker = job->second.find(waiter.ask.party.get());
  asker->second.erase(ticket);
  if (asker->second.empty()) job->second.erase(asker);
  if (job->second.empty()) {
    maybe_holding_.erase(job->first);
    by_job_.erase(job);
  }
  return waiter;
}

void Queues::file(Ticket ticket, const Obstacle& obstacle, std::vector<Gate> gates) {
  Waiter& waiter = waiters_.at(ticket);
  for (const Gate& gate : waiter.gates) {
    if (std::ranges::find(gates, gate) == gates.end()) unfile(ticket, gate);
  }
  for (const Gate& gate : gates) queues_[gate].insert(ticket);
  waiter.obstacle = obstacle;
  waiter.gates = std::move(gates);
}

void Queues::unfile(Ticket ticket, const Gate& gate) {
  const auto queue = queues_.find(gate);
  const bool was_head = *queue->second.begin() == ticket;
  queue->second.erase(ticket);
  if (queue->second.empty()) {
    queues_.erase(queue);
  } else if (was_head) {
    due_.insert(*queue->second.begin());
  }
}

std::optional<Ticket> Queues::head(const Gate& gate) const {
  const auto queue = queues_.find(gate);
  if (queue == queues_.end()) return std::nullopt;
  return *queue->second.begin();
}

std::set<Ticket> Queues::heads() const {
  std::set<Ticket> tickets;
  for (const auto& [gate, queue] : queues_) tickets.insert(*queue.begin());
  return tickets;
}

std::size_t Queues::place(Ticket ticket) const {
  std::size_t best = waiters_.size();
  for (const Gate& gate : waiters_.at(ticket).gates) {
    const std::set<Ticket>& queue = queues_.at(gate);
    best = std::min<std::size_t>(best, 1 + std::distance(queue.begin(), queue.find(ticket)));
  }
  return best;
}

void Queues::touch(const Party& party, DeviceIndex device, bool eased) {
  if (by_job_.contains(&party)) maybe_holding_.insert(&party);
  if (!eased) return;
  for (const Limit limit : {limit_of(party), Limit::max_reserve}) {
    if (const auto first = head({party, device, limit})) due_.insert(*first);
  }
}

std::optional<Ticket> Queues::next_due() {
  if (due_.empty()) return std::nullopt;
  return due_.extract(due_.begin()).value();
}

std::vector<Ticket> Queues::holding_waiters() {
  std::erase_if(maybe_holding_, [this](const Party* job) { return !is_holding(*job, by_job_.at(job)); });
  std::vector<Ticket> tickets;
  for (const Party* job : maybe_holding_) {
    for (const auto& [asker, waiting] : by_job_.at(job)) tickets.push_back(*waiting.begin());
  }
  std::ranges::sort(tickets);
  return tickets;
}

}  // namespace gb
