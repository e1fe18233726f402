// Who waits, and where. Each limit has a queue of its own, in order of arrival, so that someone stuck on
// their own quota holds nobody else up. This is only the filing; the rules are the ledger's.
#pragma once

#include <array>
#include <map>
#include <set>

#include "daemon/ledger/ask.hpp"

namespace gb {

// One limit on one device. A device's budget and its memory share a queue, since every request meets both.
struct Gate {
  const Party* party;
  DeviceIndex device;
  bool of_reservations;

  Gate(const Party& owner, DeviceIndex index, Limit limit)
      : party(&owner), device(index), of_reservations(limit == Limit::max_reserve) {}
  auto operator<=>(const Gate&) const = default;
};

struct Waiter {
  Ask ask;
  Obstacle obstacle;  // as last seen
  std::vector<Gate> gates;
};

class Queues {
 public:
  void add(Ticket ticket, Ask ask);
  Waiter remove(Ticket ticket);
  // Moves a waiter to these queues, at the place that its ticket gives it.
  void file(Ticket ticket, const Obstacle& obstacle, std::vector<Gate> gates);

  [[nodiscard]] const std::map<Ticket, Waiter>& waiters() const { return waiters_; }
  [[nodiscard]] bool any_on(DeviceIndex device) const { return options_on_[device] != 0; }
  [[nodiscard]] std::optional<Ticket> head(const Gate& gate) const;
  [[nodiscard]] std::set<Ticket> heads() const;
  [[nodiscard]] std::size_t place(Ticket ticket) const;

  // An account's figures moved. Its queues' heads deserve another look if that `eased` things.
  void touch(const Party& party, DeviceIndex device, bool eased);
  // The earliest head that deserves another look.
  std::optional<Ticket> next_due();
  [[nodiscard]] bool any_due() const { return !due_.empty(); }

  // The first waiter of each process whose job holds memory or has a guarantee to draw on, in order.
  // These are the only ones that can pass a head, and the only ones that can be in a deadlock.
  std::vector<Ticket> holding_waiters();

 private:
  void unfile(Ticket ticket, const Gate& gate);

  std::map<Ticket, Waiter> waiters_;
  std::map<Gate, std::set<Ticket>> queues_;
  std::set<Ticket> due_;
  std::map<const Party*, std::map<const Party*, std::set<Ticket>>> by_job_;  // outermost job, then asker
  std::set<const Party*> maybe_holding_;                                     // pruned when it is read
  std::array<std::size_t, max_devices> options_on_{};
};

}  // namespace gb
