#include "daemon/core/park_reclaimer.hpp"

namespace gb {
namespace {

bool is_within(const Party& party, const Party& outer) {
  return &party == &outer || (party.parent && is_within(*party.parent, outer));
}

// All that leaves a device with the job.
std::vector<const Charge*> charges_on(const Job& job, DeviceIndex device) {
  std::vector<const Charge*> charges;
  const auto add = [&](const Charge* charge) {
    if (charge != nullptr && charge->device() == device && charge->bytes() != 0) charges.push_back(charge);
  };
  for (const Session* holder : job.holders) {
    if (holder->parker.link == nullptr) continue;
    add(holder->credit->charge(device));
    const auto& overheads = holder->process->overheads;
    if (const auto overhead = overheads.find(device); overhead != overheads.end()) add(&overhead->second);
  }
  for (const Charge& charge : job.reservation.charges) add(&charge);
  for (const Charge& charge : job.reservation.contexts) add(&charge);
  return charges;
}

}  // namespace

Offer ParkReclaimer::offer(const Party& asker, DeviceIndex device) {
  Offer offer{.room = parking_->host_room()};
  if (offer.room == 0) return {};
  using Order = std::tuple<bool, bool, Priority, Millis>;  // the least goes first
  std::multimap<Order, std::pair<const Job*, Victim>> candidates;
  for (const JobRef& job : jobs_->all()) {
    const bool idle = is_idle(*job);
    if ((!idle && job->party->priority >= asker.job().priority) || is_within(asker, *job->party)) continue;
    std::vector<const Charge*> charges = charges_on(*job, device);
    if (charges.empty() || !parking_->why_not(*job).empty()) continue;

    Victim victim{
        .charge = charges.back(), .size = host_bytes_of(*job, contexts_of(*job, *tree_)), .id = job->id};
    for (const Charge* charge : charges) {
      if (charge->purpose() == Purpose::use || charge->purpose() == Purpose::credit) {
        offer.charges.emplace_back(charge->party().get(), charge->bytes());
        offer.sizes += charge->bytes();
      } else {
        offer.others.push_back(charge);
      }
    }
    charges.pop_back();
    victim.others = std::move(charges);
    victim.not_before = job->park_record ? job->park_record->stays_until : 0;
    const Order order(victim.not_before > tree_->now(), !idle, idle ? Priority::low : job->party->priority,
                      forever - (idle ? idle_time_of(*job) : job->party->started));
    candidates.emplace(order, std::pair(job.get(), std::move(victim)));
  }
  offer.list_victims = [candidates = std::move(candidates)] {
    std::vector<Victim> victims;
    for (const auto& [order, candidate] : candidates) {
      if (!is_stopped(*candidate.first)) victims.push_back(candidate.second);
    }
    return victims;
  };
  return offer;
}

void ParkReclaimer::evict(const Victim& victim, const Evicted& done) {
  Job& job = *jobs_->find(victim.id);
  parking_->park(job, is_idle(job) ? ParkMotive::idle : ParkMotive::priority, done);
}

bool ParkReclaimer::break_deadlock(const Request& waiter) {
  Job& job = *waiter.job;
  if (waiter.demand.party->scope != Scope::process) return false;
  if (parking_->is_involved(job)) return true;  // for another waiter of its
  if (!parking_->why_not(job).empty() || is_stopped(job)) return false;
  // Parking cannot help a job that would not fit even on its own.
  Forecast alone(*tree_);
  for (const Session* holder : job.holders) alone.freeze(*holder->process->party);
  const auto fitting = std::ranges::find_if(
      waiter.demand.placements, [&](const Placement& each) { return !alone.obstacle(waiter.demand, each); });
  if (!alone.fits(waiter.demand)) return false;
  parking_->park_for_deadlock(waiter, *fitting);
  return true;
}

}  // namespace gb
