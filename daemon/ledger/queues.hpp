// Who waits, in which queue, and in what order. Each limit has a queue of its own, so that somebody who is
// stuck on their own quota holds nobody else up.
//
// Jobs that a cluster's scheduler has placed have queued there, and go first. For the rest, the fair order
// goes by these in turn:
// 1. Ageing. A user's oldest waiter in a queue becomes overdue once it has been that for a set time, and
//    then goes before all that are not. The clock of their next one starts only when it has left, so fifty
//    waiters earn no more turns than one.
// 2. Priority.
// 3. The user's recent use of memory, over their share.
// 4. Arrival.
//
// Recent use changes all the time, so no queue is kept sorted. It is split into lanes instead, one for each
// user and priority, and each lane is in the order of arrival. The head of a queue is the best of the lanes'
// first waiters, which costs the same however many are behind them. With `--queue fifo` there is one lane.
#pragma once

#include <array>
#include <map>
#include <set>

#include "daemon/ledger/demand.hpp"

namespace gb {

// One limit on one device. A device's budget and its memory share a queue, since every request meets both.
struct QueueKey {
  enum class Kind : std::uint8_t { ceiling, max_reserve, total, drain };

  std::uint64_t serial;  // the party's, so that keys are not ordered by its address
  const Party* party;
  DeviceIndex device;  // 0 for a total limit, which has one queue for all devices
  Kind kind = Kind::ceiling;

  QueueKey(const Party& owner, DeviceIndex index, Limit limit);
  [[nodiscard]] bool is_of_device() const { return party->scope == Scope::machine && kind == Kind::ceiling; }
  auto operator<=>(const QueueKey&) const = default;
};

// A place in the order of service, as of now: lower goes first.
struct Rank {
  std::uint8_t tier = 0;  // 0 if it is overdue, and then the priorities from the highest down
  double recent_use = 0;
  Ticket ticket = 0;

  auto operator<=>(const Rank&) const = default;
};

struct Lane {
  const Party* user = nullptr;
  std::uint8_t tier = 0;

  auto operator<=>(const Lane&) const = default;
};

struct Waiter {
  Demand demand;
  Obstacle obstacle;  // as last seen
  std::vector<QueueKey> queues;
  Lane lane;
  Millis oldest_since = forever;  // when it was first seen to be its user's oldest in a queue
  bool is_overdue = false;
};

class Queues {
 public:
  explicit Queues(const AccountTree& tree) : tree_(&tree) {}

  void set_fair(bool is_fair);
  [[nodiscard]] bool is_fair() const { return is_fair_; }

  // It is in no queue until it is moved to some.
  void add(Ticket ticket, Waiter waiter);
  Waiter remove(Ticket ticket);
  // False if those are the queues that it is in already.
  bool move(Ticket ticket, const Obstacle& obstacle, std::vector<QueueKey> queues);
  // Returns those that have become overdue.
  std::vector<Ticket> age(Millis ageing);

  [[nodiscard]] const std::map<Ticket, Waiter>& waiters() const { return waiters_; }
  [[nodiscard]] bool any_on(DeviceIndex device) const { return placements_on_[device] != 0; }
  [[nodiscard]] Rank rank(Ticket ticket) const { return rank(waiters_.at(ticket).lane, ticket); }
  // The rank that a request of this party would have. The machine's own is behind everybody.
  [[nodiscard]] Rank rank(const Party& asker, Ticket ticket) const { return rank(lane_of(asker), ticket); }
  [[nodiscard]] std::optional<Rank> head(const QueueKey& key) const;
  [[nodiscard]] std::set<Ticket> heads() const;
  // The first waiters of each device's queue, in order: `most` for each, and at least one from every lane.
  [[nodiscard]] std::vector<Rank> front_of_devices(std::size_t most) const;
  // Everybody, as they will be served if each start adds to its user's recent use and nothing else does.
  [[nodiscard]] std::vector<Ticket> order_of_service() const;

  // A head is due for another look when it has just become one, or when its limit has more room.
  void note_room(const Party& party, DeviceIndex device);
  // Any group's queue may have a new head, since recent use has changed.
  void note_new_order();
  // These two also take it off the list.
  std::optional<Ticket> next_due();
  bool take_due(Ticket ticket) { return due_.erase(ticket) != 0; }
  [[nodiscard]] const std::set<Ticket>& due() const { return due_; }
  [[nodiscard]] bool any_due() const { return !due_.empty(); }

 private:
  using Queue = std::map<Lane, std::set<Ticket>>;

  [[nodiscard]] Lane lane_of(const Party& asker) const;
  // `more` is memory that the user is taken to hold on top of what they do.
  [[nodiscard]] Rank rank(const Lane& lane, Ticket ticket, Bytes more = 0) const;
  [[nodiscard]] Rank head_of(const Queue& queue) const;
  void leave(Ticket ticket, const Lane& lane, const QueueKey& key);

  const AccountTree* tree_;
  bool is_fair_ = false;
  std::map<Ticket, Waiter> waiters_;
  std::map<QueueKey, Queue> queues_;
  std::set<QueueKey> of_groups_;  // those of `queues_` that are groups'
  std::set<Ticket> due_;
  std::array<std::size_t, max_devices> placements_on_{};
};

}  // namespace gb
