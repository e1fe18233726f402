#include "daemon/ledger/queues.hpp"

namespace gb {

void Queues::add(Ticket ticket, Demand demand) {
  for (const Placement& placement : demand.placements) ++placements_on_.at(placement.device);
  waiters_.emplace(ticket, Waiter{.demand = std::move(demand)});
}

Waiter Queues::remove(Ticket ticket) {
  Waiter waiter = std::move(waiters_.extract(ticket).mapped());
  for (const QueueKey& key : waiter.queues) leave(ticket, key);
  for (const Placement& placement : waiter.demand.placements) --placements_on_.at(placement.device);
  due_.erase(ticket);
  return waiter;
}

void Queues::move(Ticket ticket, const Obstacle& obstacle, std::vector<QueueKey> queues) {
  Waiter& waiter = waiters_.at(ticket);
  for (const QueueKey& key : waiter.queues) {
    if (std::ranges::find(queues, key) == queues.end()) leave(ticket, key);
  }
  for (const QueueKey& key : queues) queues_[key].insert(ticket);
  waiter.obstacle = obstacle;
  waiter.queues = std::move(queues);
}

void Queues::leave(Ticket ticket, const QueueKey& key) {
  const auto queue = queues_.find(key);
  const bool was_head = *queue->second.begin() == ticket;
  queue->second.erase(ticket);
  if (queue->second.empty()) {
    queues_.erase(queue);
  } else if (was_head) {
    due_.insert(*queue->second.begin());
  }
}

std::optional<Ticket> Queues::head(const QueueKey& key) const {
  const auto queue = queues_.find(key);
  if (queue == queues_.end()) return std::nullopt;
  return *queue->second.begin();
}

std::set<Ticket> Queues::heads() const {
  std::set<Ticket> tickets;
  for (const auto& [key, queue] : queues_) tickets.insert(*queue.begin());
  return tickets;
}

std::size_t Queues::place(Ticket ticket) const {
  std::size_t best = waiters_.size();
  for (const QueueKey& key : waiters_.at(ticket).queues) {
    const std::set<Ticket>& queue = queues_.at(key);
    best = std::min<std::size_t>(best, 1 + std::distance(queue.begin(), queue.find(ticket)));
  }
  return best;
}

void Queues::note_room(const Party& party, DeviceIndex device) {
  for (const Limit limit : {limit_of(party), Limit::max_reserve}) {
    if (const auto first = head({party, device, limit})) due_.insert(*first);
  }
}

std::optional<Ticket> Queues::next_due() {
  if (due_.empty()) return std::nullopt;
  return due_.extract(due_.begin()).value();
}

}  // namespace gb
