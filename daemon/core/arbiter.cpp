#include "daemon/core/arbiter.hpp"

namespace gb {

void Arbiter::collect(DeviceSet devices, bool can_wait) const {
  for (Reclaimer* reclaimer : reclaimers_) reclaimer->collect(devices, can_wait);
}

std::vector<Offer> Arbiter::offers_on(DeviceIndex device) const {
  std::vector<Offer> offers;
  offers.reserve(reclaimers_.size());
  for (Reclaimer* reclaimer : reclaimers_) offers.push_back(reclaimer->offer(device));
  return offers;
}

bool Arbiter::lacks_only_room_for_victims(const Demand& demand) const {
  return ledger_->could_reclaim(demand, std::bind_front(&Arbiter::offers_on, this));
}

bool Arbiter::make_room(const Demand& demand, std::optional<Ticket> ticket,
                        std::function<void(std::exception_ptr)> done) {
  if (is_busy_on(demand.devices())) return false;
  const std::vector<Victim> victims =
      ledger_->plan_reclaim(demand, ticket, std::bind_front(&Arbiter::offers_on, this));
  if (victims.empty()) return false;

  struct Progress {
    std::size_t left;
    std::function<void(std::exception_ptr)> done;
    DeviceSet devices;
    std::vector<Charge> freed;
    std::exception_ptr error;
  };
  const auto progress = std::make_shared<Progress>(Progress{victims.size(), std::move(done)});
  for (const Victim& victim : victims) {
    progress->devices.insert(victim.charge->device());
    busy_.insert(victim.charge->device());
    reclaimers_.at(victim.offer)
        ->evict(victim, [this, progress](Charge freed, const std::exception_ptr& error) {
          progress->freed.push_back(std::move(freed));
          if (error) progress->error = error;
          if (--progress->left != 0) return;
          busy_.bits &= ~progress->devices.bits;
          progress->freed.clear();
          progress->done(progress->error);
        });
  }
  return true;
}

}  // namespace gb
