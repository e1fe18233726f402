// Who waits, and in which queue. Each limit has a queue of its own, in the order of tickets, so that somebody
// who is stuck on their own quota holds nobody else up. The rules are the ledger's; this is only the data.
#pragma once

#include <array>
#include <map>
#include <set>

#include "daemon/ledger/demand.hpp"

namespace gb {

// One limit on one device. A device's budget and its memory share a queue, since every request meets both.
struct QueueKey {
  const Party* party;
  DeviceIndex device;
  bool of_reservations;

  QueueKey(const Party& owner, DeviceIndex index, Limit limit)
      : party(&owner), device(index), of_reservations(limit == Limit::max_reserve) {}
  auto operator<=>(const QueueKey&) const = default;
};

struct Waiter {
  Demand demand;
  Obstacle obstacle;  // as last seen
  std::vector<QueueKey> queues;
};

class Queues {
 public:
  void add(Ticket ticket, Demand demand);
  Waiter remove(Ticket ticket);
  // Moves a waiter to these queues, at the place that its ticket gives it.
  void move(Ticket ticket, const Obstacle& obstacle, std::vector<QueueKey> queues);

  [[nodiscard]] const std::map<Ticket, Waiter>& waiters() const { return waiters_; }
  [[nodiscard]] bool any_on(DeviceIndex device) const { return placements_on_[device] != 0; }
  [[nodiscard]] std::optional<Ticket> head(const QueueKey& key) const;
  [[nodiscard]] std::set<Ticket> heads() const;
  // From 1, in the queue where it is furthest ahead.
  [[nodiscard]] std::size_t place(Ticket ticket) const;

  // A head is due for another look when it has just become one, or when its limit has more room.
  void note_room(const Party& party, DeviceIndex device);
  std::optional<Ticket> next_due();
  [[nodiscard]] bool any_due() const { return !due_.empty(); }

 private:
  void leave(Ticket ticket, const QueueKey& key);

  std::map<Ticket, Waiter> waiters_;
  std::map<QueueKey, std::set<Ticket>> queues_;
  std::set<Ticket> due_;
  std::array<std::size_t, max_devices> placements_on_{};
};

}  // namespace gb
