// Holds each of the ledger's answers against the model and the promises. It does not know which queue a
// waiter is in, only where it may be and where it must be: waiting needs the first, and passing is
// forbidden by the second.
#pragma once

#include "daemon/ledger/ledger.hpp"
#include "tests/simulation/episode.hpp"
#include "tests/simulation/ledger/model.hpp"

namespace gb::sim::ledger_only {

class Referee {
 public:
  struct Waiting : Request {
    Ticket ticket = 0;         // the ledger's name for it
    PerDevice<Set> has_met{};  // the limits that it has pressed on at any time
    PerDevice<Set> may_be_at{};
    PerDevice<Set> must_be_at{};
  };

  explicit Referee(const Model& model) : model_(&model) {}

  // In order of arrival.
  [[nodiscard]] const std::vector<Waiting>& waiters() const { return waiters_; }
  void add_waiter(Request request, Ticket ticket);
  Request remove_waiter(Ticket ticket);
  // After a reload, as at its arrival, a waiter gives up the devices where it can never fit.
  void drop_hopeless_options();

  // These are told before the model takes the answer in.
  void check_grant(const Request& request, const Grant& grant) const;
  void check_turn(const Request& request, const Grant& grant, bool has_waited);
  void check_refusal(const Request& request, const Refusal& refusal);
  void check_spill(const Request& request, Set victims, Set candidates, Bytes room) const;

  void check_figures(const AccountTree& tree, std::span<const PartyRef> parties) const;
  void check_available(Id asker, DeviceIndex device, Bytes available);
  // Once the ledger has settled.
  void check_waiters(const Queues& queues);

 private:
  using Places = PerDevice<Set> Waiting::*;

  void place_waiters();
  void check_figures_of(const Request& request, const Refusal& refusal);
  [[nodiscard]] Set queues_before(const Request& request, DeviceIndex device, Set limits,
                                  Places places) const;
  [[nodiscard]] bool is_senior(const Request& request, DeviceIndex device, unsigned limit, Ticket to) const;
  [[nodiscard]] bool is_held_back(const Request& request) const;
  [[nodiscard]] bool is_first_of_its_asker(const Request& request) const;
  [[nodiscard]] Set frozen_by(Id asker) const;
  [[nodiscard]] std::vector<const Request*> deadlocked(const Request* also = nullptr) const;

  const Model* model_;
  std::vector<Waiting> waiters_;
};

}  // namespace gb::sim::ledger_only
