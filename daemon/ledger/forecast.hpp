// The accounts as they would stand once everybody who can give memory back has done so.
//
// A new forecast holds nothing but the guarantees, so a demand that does not fit in it can never fit.
// Freezing a waiting party adds what that party cannot give back while it waits. A demand that does not fit
// then depends on one of the frozen parties being served first.
#pragma once

#include <map>

#include "daemon/ledger/demand.hpp"

namespace gb {

class Forecast {
 public:
  explicit Forecast(const AccountTree& tree) : tree_(&tree) {}

  // What freezing takes in is the party's own charges and context, and the reservations of the jobs that it
  // keeps from ending. This says whether there are any.
  static bool holds_anything(const Party& asker);
  void freeze(Party& asker);
  void thaw(Party& asker);
  // Follows a change to the real account of a party, which may or may not be frozen. True if the forecast has
  // changed. Even a fall can make a deadlock: a reservation that its party's allocations covered now needs
  // room.
  bool follow(Party& party, DeviceIndex device) { return frozen_.contains(&party) && update(party, device); }

  [[nodiscard]] std::optional<Obstacle> obstacle(const Demand& demand, const Placement& placement) const;
  [[nodiscard]] bool fits(const Demand& demand) const;
  // Whether the device's memory holds all that is charged, and this much more, whatever the limits are.
  [[nodiscard]] bool has_memory_for(DeviceIndex device, Bytes bytes) const;

 private:
  [[nodiscard]] Account account_of(const Party& party, DeviceIndex device) const;
  bool update(Party& party, DeviceIndex device);

  const AccountTree* tree_;
  std::map<std::pair<const Party*, DeviceIndex>, Account> accounts_;
  std::map<const Party*, std::size_t> frozen_;  // with the number of frozen askers at or below each
};

}  // namespace gb
