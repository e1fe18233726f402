// Decides: yes, wait, or no and why. It has no I/O, threads or clocks, so the same calls give the same
// decisions. A demand is charged to all of its accounts or to none, and a waiter has been charged by the time
// that anybody learns of its turn.
#pragma once

#include "daemon/ledger/holds.hpp"
#include "daemon/ledger/waiting_holders.hpp"

namespace gb {

struct Decision {
  Decision(Ticket its, auto outcome) : ticket(its), verdict(std::move(outcome)) {}

  Ticket ticket;
  Verdict<Grant> verdict;
};

// Something that could be moved off a device to make room.
struct Victim {
  const Charge* charge;
  Bytes size;  // what it takes of `Offer::room`: its bytes at the destination, without the device's rounding
  std::uint64_t id = 0;               // its reclaimer's name for it
  std::size_t offer = 0;              // in a plan, the index of the offer that it came from
  std::vector<const Charge*> others;  // that go with it on the same device, of any purpose
  Millis not_before = 0;              // a plan that needs it is put off until then
};

// What one reclaimer could free on one device. The totals are there so that a shortage which it cannot end
// is recognized without listing its victims.
struct Offer {
  // The bytes that are free where victims move to. With 0 none is taken, so a reclaimer that discards its
  // victims sets `unlimited`.
  Bytes room = 0;
  std::vector<std::pair<Party*, Bytes>> charges;      // what all the victims are charged, by party
  Bytes sizes = 0;                                    // the sum of their sizes
  std::function<std::vector<Victim>()> list_victims;  // the cheapest to take first
  std::vector<const Charge*> others;  // the victims' reservations and contexts, which `charges` leaves out
};
using OffersOn = std::function<std::vector<Offer>(DeviceIndex)>;

class Ledger {
 public:
  // `wake` says that serve_waiters() has work to do. Any refund may call it, so it must only take note.
  explicit Ledger(std::span<const DeviceInfo> devices, std::function<void()> wake = [] {});

  [[nodiscard]] AccountTree& tree() { return tree_; }
  [[nodiscard]] const AccountTree& tree() const { return tree_; }
  [[nodiscard]] const Queues& queues() const { return queues_; }
  [[nodiscard]] const Holds& holds() const { return holds_; }

  // The order is that of arrival until this says otherwise. queues.hpp and holds.hpp explain the fair one.
  void set_fair(bool is_fair);
  // Lets the passing of time change the order. Returns the waiters that have become overdue.
  std::vector<Ticket> age_waiters(Millis ageing);

  // Grants now, or changes nothing.
  std::optional<Grant> try_admit(const Demand& demand);
  // Why try_admit() said no.
  [[nodiscard]] Refusal why_not(const Demand& demand) const;
  // What this party could get now. For the machine, what a newcomer could.
  [[nodiscard]] Bytes available(const Party& party, DeviceIndex device) const {
    return available(party, device, turn_of(party));
  }
  // The same, if the credit that was last noted as unspent were taken back.
  [[nodiscard]] Bytes available_with_unspent(const Party& party, DeviceIndex device) const {
    return available(party, device, turn_of(party), true);
  }
  // Rises whenever what is available to somebody may have changed.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  // Queues a demand, unless it can never fit, and serve_waiters() decides it later. Unless try_admit() has
  // just said no to it, review() must follow.
  Verdict<Ticket> enqueue(Demand demand, bool is_overdue = false);
  [[nodiscard]] Refusal why_waiting(Ticket ticket) const;
  // Those whom nobody is before, in some queue or on some device.
  [[nodiscard]] std::set<Ticket> heads() const;
  void withdraw(Ticket ticket);
  // All that are stalled now. They count as waiting when a deadlock is looked for. False if that is no news.
  bool set_stalls(std::vector<Stall> stalls);
  // Grants what now fits, in order, and breaks deadlocks.
  std::vector<Decision> serve_waiters();
  [[nodiscard]] bool has_work() const { return has_work_; }
  // Must follow any change to ceilings, guarantees, groups, drains or what a device has for good. The next
  // serve_waiters() then judges every waiter as if it had just arrived, though in its old order.
  void review();

  // The victims whose refund would let a newcomer, or the waiter with this ticket, be granted. Earlier offers
  // are drawn on first, and no victim is needless. Empty if the offers cannot do it.
  // The machine's own demand for nothing is met once the device is within its capacity again.
  [[nodiscard]] std::vector<Victim> plan_reclaim(const Demand& demand, std::optional<Ticket> ticket,
                                                 const OffersOn& offers_on) const;
  // Whether taking every victim would make room for a newcomer, were there no bound on where they move to.
  [[nodiscard]] bool could_reclaim(const Demand& demand, const OffersOn& offers_on) const;
  // Those of these parties that would bring a placement closer by freeing something. None if it would not be
  // granted even once they had freed everything, and the offers were taken too.
  [[nodiscard]] std::set<Party*> worth_trimming(const Demand& demand, const Placement& placement,
                                                std::optional<Ticket> ticket, std::set<Party*> parties,
                                                std::vector<Offer> offers) const;

 private:
  friend class ReclaimPlan;

  // Either the placements to grant, or what is in the way and the queues to wait in.
  struct Assessment {
    std::vector<Placement> chosen;
    Obstacle obstacle;
    std::vector<QueueKey> queues;
  };
  // All that decides whether a request may go before the waiters. An empty one is before them all.
  struct Turn {
    Rank rank;
    Millis deadline = forever;  // of its job
    bool gives_way = false;     // it is a parked job of low priority, which can be parked again
  };

  // Of a waiter, or with no ticket of a newcomer.
  [[nodiscard]] Turn turn_of(const Party& asker, std::optional<Ticket> ticket = std::nullopt) const;
  // The waiter who has first call on a limit.
  [[nodiscard]] std::optional<Rank> first_in(const QueueKey& key) const;
  [[nodiscard]] Bytes allowance(const Party& contender, const Party& owner, DeviceIndex device, Limit limit,
                                const Turn& turn) const;
  [[nodiscard]] Bytes available(const Party& party, DeviceIndex device, const Turn& turn,
                                bool with_unspent = false) const;
  [[nodiscard]] std::optional<Obstacle> unusable(const Demand& demand, const Placement& placement) const;
  [[nodiscard]] bool is_drained_for(const Party& party, DeviceIndex device) const;
  [[nodiscard]] std::optional<Obstacle> obstacle_to(const Demand& demand, const Placement& placement,
                                                    const Turn& turn) const;
  [[nodiscard]] Assessment assess(const Demand& demand, const Turn& turn) const;
  // Drops the placements that can never fit, or refuses the demand if that would leave too few.
  std::optional<Refusal> drop_impossible(Demand& demand, const Turn& turn) const;
  [[nodiscard]] Refusal refusal(const Demand& demand, Obstacle obstacle, Reason reason,
                                const Turn& turn) const;
  Grant grant(const Demand& demand, std::span<const Placement> chosen, const Rank& rank);
  void note_work();

  enum class Served : std::uint8_t { stays, moved, granted };
  Waiter remove(Ticket ticket);
  void admit(Ticket ticket, std::span<const Placement> chosen, std::vector<Decision>& decisions);
  Served serve(Ticket ticket, std::vector<Decision>& decisions);
  std::vector<Rank> assign_holds();
  bool serve_in_order(std::vector<Decision>& decisions);
  void review_all(std::vector<Decision>& decisions);
  bool serve_holders(std::vector<Decision>& decisions);
  bool pass_stuck_head(std::span<const Ticket> holders, std::vector<Decision>& decisions);
  [[nodiscard]] bool has_stuck_head(const QueueKey& queue) const;
  bool break_deadlock(std::vector<Decision>& decisions);

  std::function<void()> wake_;
  AccountTree tree_;
  Queues queues_{tree_};
  Holds holds_{tree_, queues_};
  WaitingHolders holders_{tree_, queues_};
  Ticket next_ticket_ = 1;
  std::uint64_t version_ = 0;
  bool has_work_ = false;
  bool review_due_ = false;
};

}  // namespace gb
