// The books as they would stand once everyone who can give memory back has done so. Empty but for the
// guarantees, they tell what can never fit; with what waiting processes hold, they tell a deadlock.
#pragma once

#include <map>
#include <set>

#include "daemon/ledger/ask.hpp"

namespace gb {

class Forecast {
 public:
  explicit Forecast(const Books& books) : books_(&books) {}

  // What a party cannot give back while it waits: its own charges and context, and the reservations of the
  // jobs that it keeps from ending. False if that is nothing.
  bool keep_holdings(Party& party);

  [[nodiscard]] std::optional<Obstacle> obstacle(const Ask& ask, const Option& option);
  [[nodiscard]] bool fits(const Ask& ask);

 private:
  auto on(DeviceIndex device);

  const Books* books_;
  std::map<std::pair<const Party*, DeviceIndex>, Account> accounts_;
  std::set<const Party*> kept_;
  std::map<DeviceIndex, Bytes> overheads_;
};

}  // namespace gb
