// One cluster job for each claim, under the claim's UID.
//
// The driver remembers nothing. The kubelet's checkpoint says which claims are prepared, and the daemon's
// journal which jobs are open. The kubelet repeats a call until it succeeds, and both calls may be repeated.
#pragma once

#include <condition_variable>
#include <functional>
#include <set>

#include "client/kubernetes/api_client.hpp"
#include "client/kubernetes/claim.hpp"

namespace gb::kubernetes {

struct PreparedShare {
  Share share;
  std::vector<std::string> cdi_ids;
};

class ClaimJobs {
 public:
  ClaimJobs(ApiClient& api, std::string node) : api_(&api), node_(std::move(node)) {}

  [[nodiscard]] const std::string& node() const { return node_; }

  // Opens the claim's job and writes its CDI spec. `is_abandoned` says whether the kubelet has given up on
  // the call: it may then have unprepared the claim, and nobody would close a job that was opened later.
  std::vector<PreparedShare> prepare(const ClaimId& id, const std::function<bool()>& is_abandoned);
  void unprepare(const ClaimId& id);

 private:
  class ClaimLock;

  ApiClient* api_;
  std::string node_;
  std::mutex mutex_;
  std::condition_variable unlocked_;
  std::set<std::string> locked_uids_;
};

}  // namespace gb::kubernetes
