// Decides: yes, wait, or no and why. Pure: no I/O, threads or clocks, so the same calls give the same
// decisions. A request is charged to all of its accounts or to none, and a waiter owns its bytes before
// anyone can wake it.
#pragma once

#include "daemon/ledger/forecast.hpp"
#include "daemon/ledger/queues.hpp"

namespace gb {

struct Decision {
  Ticket ticket;
  Verdict<Grant> verdict;
};

struct SpillArea {
  struct Candidate {
    const Charge* charge;
    Bytes size;  // on the host, where nothing is rounded
  };
  Bytes room = 0;
  std::vector<Candidate> candidates;  // those that could move, the least recently used first
};

class Ledger {
 public:
  using Victims = std::vector<const Charge*>;

  // `wake` says that settle() has work to do. It may be called from any refund, so it must only take note.
  explicit Ledger(std::span<const DeviceInfo> devices, std::function<void()> wake = [] {});

  [[nodiscard]] Books& books() { return books_; }
  [[nodiscard]] const Books& books() const { return books_; }
  [[nodiscard]] const Queues& queues() const { return queues_; }

  // Grants now, or changes nothing.
  std::optional<Grant> try_admit(const Ask& ask);
  // Why try_admit() said no.
  [[nodiscard]] Refusal why_not(const Ask& ask) const;
  // What this party could get now. For the machine, what a newcomer could.
  [[nodiscard]] Bytes available(const Party& party, DeviceIndex device) const {
    return available(party, device, next_ticket_);
  }

  // Queues what try_admit() did not grant, unless it can never fit. settle() decides it later.
  Verdict<Ticket> enqueue(Ask ask);
  [[nodiscard]] Refusal why_waiting(Ticket ticket) const;
  void withdraw(Ticket ticket);
  // Grants what now fits, in order, and breaks deadlocks.
  std::vector<Decision> settle();
  // After ceilings or guarantees changed: the next settle() looks at every waiter again.
  void review();

  // The charges whose refund would let a newcomer, or the waiter with this ticket, be granted; none that
  // is needless. Empty if spilling cannot do it.
  [[nodiscard]] Victims plan_spill(const Ask& ask, std::optional<Ticket> ticket,
                                   const std::function<SpillArea(DeviceIndex)>& area_on) const;

 private:
  // Either the options to grant, or what is in the way and the queues to wait in.
  struct Assessment {
    std::vector<Option> chosen;
    Obstacle obstacle;
    std::vector<Gate> gates;
  };

  [[nodiscard]] bool must_yield(const Party& contender, const Gate& gate, Ticket ticket) const;
  [[nodiscard]] Bytes available(const Party& party, DeviceIndex device, Ticket ticket) const;
  // The order of arrival is kept, except where `ticket` is 0.
  [[nodiscard]] Assessment assess(const Ask& ask, Ticket ticket) const;
  // Drops the options that can never fit, or returns the obstacle if that leaves the ask with no hope.
  std::optional<Obstacle> drop_hopeless(Ask& ask) const;
  [[nodiscard]] Refusal refusal(const Ask& ask, Obstacle obstacle, Reason reason, Ticket ticket) const;
  Grant grant(const Ask& ask, std::span<const Option> chosen, Ticket ticket);
  void unsettle();
  [[nodiscard]] std::optional<Victims> plan_spill(const Ask& ask, const Option& option, Ticket ticket,
                                                  const SpillArea& area) const;

  bool serve(Ticket ticket, std::vector<Decision>& decisions);
  void review_all(std::vector<Decision>& decisions);
  bool serve_holders(std::vector<Decision>& decisions);
  bool unblock_head(std::span<const Ticket> holding, std::vector<Decision>& decisions);
  bool is_stuck(Ticket head, Forecast& forecast) const;
  bool break_deadlock(std::vector<Ticket> stuck, std::vector<Decision>& decisions);

  std::function<void()> wake_;
  Books books_;
  Queues queues_;
  Ticket next_ticket_ = 1;
  bool unsettled_ = false;
  bool review_due_ = false;
};

}  // namespace gb
