// Keeps the node's ResourceSlice equal to what the daemon offers.
//
// It watches nothing in the API server. It applies the slice when the offer changes, and again after 1 s, 2 s
// and so on up to 5 minutes. Those repeats retry a failure, and bring back a slice that was deleted. A
// kubelet deletes its node's slices as it starts, perhaps after it has registered the driver, so a
// registration starts the series again.
#pragma once

#include <atomic>
#include <random>

#include "client/kubernetes/api_client.hpp"
#include "client/kubernetes/resource_slice.hpp"

namespace gb::kubernetes {

class SlicePublisher {
 public:
  SlicePublisher(ApiClient& api, std::string node) : api_(&api), node_{.name = std::move(node)} {}

  // Nothing is published before the first, since no pod could start. Any thread may call it.
  void note_registration() { ++registrations_; }
  // Call it every second. It logs failures, and throws none.
  void poll();

 private:
  std::string offered_devices();
  void apply();

  ApiClient* api_;
  Node node_;  // its UID is empty until it has been asked for
  std::atomic<std::uint64_t> registrations_ = 0;
  std::uint64_t registrations_seen_ = 0;
  std::string devices_;
  std::int64_t generation_ = 0;
  bool is_daemon_away_ = false;
  Millis interval_ = 0;
  Millis next_apply_ = 0;
  std::minstd_rand jitter_{std::random_device{}()};
};

}  // namespace gb::kubernetes
