// The real ledger, for the life of one daemon, with the model's numbers for names.
#pragma once

#include "daemon/ledger/ledger.hpp"
#include "tests/simulation/ledger/model.hpp"

namespace gb::sim::ledger_only {

class Subject {
 public:
  // Starts with the members and limits that the model has, and none of its holdings.
  explicit Subject(const Model& model);

  // These bring it up to date with the model.
  void open(Id id);
  void publish_unmanaged(DeviceIndex device);
  // As in the daemon, groups that have gone must last until the waiters have been reviewed.
  [[nodiscard]] std::vector<PartyRef> adopt_limits();

  [[nodiscard]] Demand ask(const Request& request) const;

  bool must_serve = false;
  Ledger ledger;
  std::array<PartyRef, id_count> parties;
  std::array<Charge, slot_count> charges;

 private:
  void apply_limits(Id id);

  const Model* model_;
};

}  // namespace gb::sim::ledger_only
