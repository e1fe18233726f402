#include "daemon/ledger/queues.hpp"

#include <ranges>

namespace gb {
namespace {

// What a user holds now counts as if they had held it for this long already. Otherwise, when much room came
// free at once, the lightest user would take it all before their use had risen.
constexpr double seconds_paid_ahead = 3600;
constexpr std::uint8_t last_tier = priority_names.size() + 1;

}  // namespace

QueueKey::QueueKey(const Party& owner, DeviceIndex index, Limit limit)
    : serial(owner.serial), party(&owner), device(limit == Limit::total ? 0 : index) {
  if (limit == Limit::max_reserve) kind = Kind::max_reserve;
  if (limit == Limit::total) kind = Kind::total;
  if (limit == Limit::drained) kind = Kind::drain;
}

Lane Queues::lane_of(const Party& asker) const {
  if (asker.user().skips_queue) return {&asker.user()};
  if (!is_fair_) return {};
  if (asker.scope > Scope::job) return {.tier = last_tier};
  return {&asker.user(),
          static_cast<std::uint8_t>(priority_names.size() - static_cast<std::size_t>(asker.job().priority))};
}

Rank Queues::rank(const Lane& lane, Ticket ticket, Bytes more) const {
  if (lane.user != nullptr && lane.user->skips_queue) return {0, 0, ticket};
  // Here only arrival counts. Any use above 0 keeps them behind those who skip the queue.
  if (lane.user == nullptr || lane.tier == 0) return {lane.tier, 1, ticket};
  const UseMeter& use = lane.user->use;
  const double ahead = static_cast<double>(saturating_add(use.held(), more)) * seconds_paid_ahead;
  return {lane.tier, (use.byte_seconds(tree_->now()) + ahead) / lane.user->share, ticket};
}

void Queues::set_fair(bool is_fair) {
  if (std::exchange(is_fair_, is_fair) == is_fair) return;
  const auto tickets = std::views::keys(waiters_);
  for (const Ticket ticket : std::vector(tickets.begin(), tickets.end())) add(ticket, remove(ticket));
}

void Queues::add(Ticket ticket, Waiter waiter) {
  for (const Placement& placement : waiter.demand.placements) ++placements_on_.at(placement.device);
  waiter.lane = lane_of(*waiter.demand.party);
  if (waiter.is_overdue) waiter.lane.tier = 0;
  waiter.queues.clear();
  waiters_.emplace(ticket, std::move(waiter));
}

Waiter Queues::remove(Ticket ticket) {
  Waiter waiter = std::move(waiters_.extract(ticket).mapped());
  for (const QueueKey& key : waiter.queues) leave(ticket, waiter.lane, key);
  for (const Placement& placement : waiter.demand.placements) --placements_on_.at(placement.device);
  due_.erase(ticket);
  return waiter;
}

bool Queues::move(Ticket ticket, const Obstacle& obstacle, std::vector<QueueKey> queues) {
  Waiter& waiter = waiters_.at(ticket);
  waiter.obstacle = obstacle;
  std::ranges::sort(queues);
  queues.erase(std::ranges::unique(queues).begin(), queues.end());
  if (queues == waiter.queues) return false;
  for (const QueueKey& key : waiter.queues) {
    if (!std::ranges::binary_search(queues, key)) leave(ticket, waiter.lane, key);
  }
  for (const QueueKey& key : queues) {
    queues_[key][waiter.lane].insert(ticket);
    if (key.party->scope == Scope::group) of_groups_.insert(key);
  }
  waiter.queues = std::move(queues);
  return true;
}

void Queues::leave(Ticket ticket, const Lane& lane, const QueueKey& key) {
  const auto queue = queues_.find(key);
  std::set<Ticket>& tickets = queue->second.at(lane);
  const bool was_first = *tickets.begin() == ticket;
  tickets.erase(ticket);
  if (tickets.empty()) queue->second.erase(lane);
  if (queue->second.empty()) {
    queues_.erase(queue);
    of_groups_.erase(key);
  } else if (was_first) {
    due_.insert(head_of(queue->second).ticket);
  }
}

std::vector<Ticket> Queues::age(Millis ageing) {
  std::set<Ticket> overdue;
  for (const auto& [key, queue] : queues_) {
    // A job's own queue has one lane, and in a drained device's there is nobody to go before.
    if (!is_fair_ || key.party->scope <= Scope::job || key.kind == QueueKey::Kind::drain) continue;
    std::map<const Party*, Ticket> oldest;
    for (const auto& [lane, tickets] : queue) {
      Ticket& ticket = oldest.try_emplace(lane.user, *tickets.begin()).first->second;
      ticket = std::min(ticket, *tickets.begin());
    }
    for (const auto& [user, ticket] : oldest) {
      Waiter& waiter = waiters_.at(ticket);
      waiter.oldest_since = std::min(waiter.oldest_since, tree_->now());
      if (!waiter.is_overdue && tree_->now() - waiter.oldest_since >= ageing) overdue.insert(ticket);
    }
  }
  for (const Ticket ticket : overdue) {
    Waiter waiter = remove(ticket);
    waiter.is_overdue = true;
    add(ticket, waiter);
    move(ticket, waiter.obstacle, waiter.queues);
    due_.insert(ticket);
  }
  return {overdue.begin(), overdue.end()};
}

Rank Queues::head_of(const Queue& queue) const {
  Rank best{.tier = last_tier};
  for (const auto& [lane, tickets] : queue) best = std::min(best, rank(lane, *tickets.begin()));
  return best;
}

std::optional<Rank> Queues::head(const QueueKey& key) const {
  const auto queue = queues_.find(key);
  if (queue == queues_.end()) return std::nullopt;
  return head_of(queue->second);
}

std::set<Ticket> Queues::heads() const {
  std::set<Ticket> tickets;
  for (const auto& [key, queue] : queues_) tickets.insert(head_of(queue).ticket);
  return tickets;
}

std::vector<Rank> Queues::front_of_devices(std::size_t most) const {
  std::vector<Rank> front;
  for (const DeviceIndex device : tree_->devices()) {
    const auto queue = queues_.find({tree_->machine(), device, Limit::device});
    if (queue == queues_.end()) continue;
    const auto depth = static_cast<std::ptrdiff_t>(std::max<std::size_t>(1, most / queue->second.size()));
    for (const auto& [lane, tickets] : queue->second) {
      const Rank of_lane = rank(lane, 0);
      for (const Ticket ticket : tickets | std::views::take(depth))
        front.push_back({of_lane.tier, of_lane.recent_use, ticket});
    }
  }
  std::ranges::sort(front, std::less());
  front.erase(std::ranges::unique(front).begin(), front.end());
  return front;
}

std::vector<Ticket> Queues::order_of_service() const {
  std::map<Lane, std::vector<Ticket>> lanes;  // each with its first waiter at the back
  for (const auto& [ticket, waiter] : waiters_ | std::views::reverse) lanes[waiter.lane].push_back(ticket);
  std::map<const Party*, Bytes> started;
  const auto rank_of_first = [&](const auto& lane) {
    return rank(lane.first, lane.second.back(), started[lane.first.user]);
  };
  std::vector<Ticket> order;
  while (!lanes.empty()) {
    const auto next = std::ranges::min_element(lanes, std::less(), rank_of_first);
    const Demand& demand = waiters_.at(order.emplace_back(next->second.back())).demand;
    started[next->first.user] += demand.placements.front().size * demand.needed();
    next->second.pop_back();
    if (next->second.empty()) lanes.erase(next);
  }
  return order;
}

void Queues::note_room(const Party& party, DeviceIndex device) {
  for (const Limit limit : {limit_of(party), Limit::max_reserve, Limit::total}) {
    if (const auto first = head({party, device, limit})) due_.insert(first->ticket);
  }
}

void Queues::note_new_order() {
  if (!is_fair_) return;
  for (const QueueKey& key : of_groups_) due_.insert(head_of(queues_.at(key)).ticket);
}

std::optional<Ticket> Queues::next_due() {
  if (due_.empty()) return std::nullopt;
  return due_.extract(due_.begin()).value();
}

}  // namespace gb
