// The last and dearest reclaimer: it chooses whom to park for an asker. First come the jobs that have been
// idle for `park_idle`, the longest idle first, and then those of a lower priority than the asker's, the
// lowest and youngest first. A job that has only just woken comes last, and may not be taken yet.
#pragma once

#include "daemon/core/parking.hpp"

namespace gb {

class ParkReclaimer final : public Reclaimer {
 public:
  ParkReclaimer(const AccountTree& tree, const Policy& policy, const Jobs& jobs, Parking& parking)
      : tree_(&tree), policy_(&policy), jobs_(&jobs), parking_(&parking) {}

  Offer offer(const Party& asker, DeviceIndex device) override;
  void evict(const Victim& victim, const Evicted& done) override;

  // For the waiter that the ledger would refuse. True if its job will be parked, so that the others can
  // finish.
  bool break_deadlock(const Request& waiter);

 private:
  [[nodiscard]] bool is_idle(const Job& job) const {
    return idle_time_of(job) >= policy_->settings.park_idle &&
           (!job.park_record || tree_->now() >= job.park_record->busy_until);
  }

  const AccountTree* tree_;
  const Policy* policy_;
  const Jobs* jobs_;
  Parking* parking_;
};

}  // namespace gb
