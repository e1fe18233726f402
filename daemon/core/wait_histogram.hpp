// How long requests have waited on each device since the daemon started, for the metrics.
#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "proto/model/device.hpp"

namespace gb {

struct WaitHistogram {
  // From an allocation that waits for a neighbour's free, to a job that waits for a day's training.
  static constexpr std::array<Millis, 9> bounds{100,       1000,      10'000,     60'000, 300'000,
                                                1'800'000, 7'200'000, 28'800'000, forever};

  void add(Millis waited) {
    ++counts.at(std::ranges::lower_bound(bounds, waited) - bounds.begin());
    total += waited;
  }

  std::array<std::uint64_t, bounds.size()> counts{};
  Millis total = 0;
};
using WaitTimes = std::map<DeviceIndex, WaitHistogram>;

}  // namespace gb
