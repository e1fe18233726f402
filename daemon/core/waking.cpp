// The way back, from a parked job's wish for the GPU to its running again.
#include <fmt/format.h>

#include "daemon/core/parking.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

// A job that has woken stays this many times as long as it took to go and to come back.
constexpr Millis stay_per_swap = 9;

Bytes bytes_on(DeviceIndex device, const std::map<DeviceIndex, Bytes>& amounts) {
  const auto found = amounts.find(device);
  return found != amounts.end() ? found->second : 0;
}

bool covers(const Demand& granted, const Demand& needed) {
  return std::ranges::all_of(needed.placements, [&](const Placement& need) {
    const auto got = std::ranges::find(granted.placements, need.device, &Placement::device);
    return got != granted.placements.end() && got->size >= need.size &&
           got->context_bytes >= need.context_bytes;
  });
}

bool is_being_restored(const Job& job) {
  return std::ranges::any_of(job.holders, [](const Session* holder) {
    return holder->parker.step == ParkStep::parked && holder->parker.ordered == ParkStep::running;
  });
}

}  // namespace

// The Caller of a job's request to return. It only keeps the last word on why that is not granted.
class Parking::Return final : public Caller {
 public:
  bool accept(const Receipt& /*receipt*/) override { return true; }
  void refuse(const Refusal& refusal, Job& /*job*/) override {
    queued({.obstacle = refusal});
    is_over = true;
  }
  void fail(std::exception_ptr error) override {
    is_over = true;
    try {
      std::rethrow_exception(std::move(error));
    } catch (const std::exception& caught) {
      reason = caught.what();
    }
  }
  void queued(const QueueReport& report) override {
    const Refusal& obstacle = report.obstacle;
    reason = fmt::format("it needs {} on device {}, and {} leaves {}", format_bytes(obstacle.wanted_bytes),
                         obstacle.device, describe_limit(obstacle.limit, obstacle.owner),
                         format_bytes(obstacle.available_bytes));
    if (!report.first.empty()) reason += "; first in the queue is " + report.first;
  }

  std::string reason;
  bool is_over = false;
};

void Parking::note_call(Job& job) {
  if (const auto found = episodes_.find(job.id); found != episodes_.end()) found->second.is_wanted = true;
  host_->wake();
}

bool Parking::wake_by_hand(Job& job) {
  if (!is_involved(job)) return false;
  Episode& episode = episodes_.at(job.id);
  const bool was_held = !std::exchange(job.parking().held_by, "").empty();
  if (was_held) jobs_->save(job);
  episode.parked_by.clear();
  host_->wake();
  return !std::exchange(episode.is_wanted, true) || was_held;
}

// For a job that an earlier daemon has left somewhere on the way.
Parking::Episode& Parking::adopt(Job& job, Phase phase) {
  const auto [found, is_new] =
      episodes_.try_emplace(job.id, Episode{.phase = phase, .moving_since = tree_->now()});
  // Those in the record are the driver's own figures, and these are guesses.
  job.parking().contexts.merge(contexts_of(job, *tree_));
  job.party->is_parked = true;
  if (is_new) admission_->set_aside(job);
  return found->second;
}

void Parking::recover() {
  for (const JobRef& job : jobs_->all()) {
    bool is_parked = job->park_record && !job->park_record->reservation.empty();
    for (Session* holder : job->holders) {
      if (!holder->is_parked()) continue;
      holder->parker.step = ParkStep::parked;
      is_parked = true;
    }
    if (is_parked) adopt(*job, Phase::parked);
  }
}

void Parking::poll() {
  for (auto& [id, episode] : episodes_) {
    if (episode.request && episode.request->is_over) {
      episode.request = nullptr;
      episode.deadlocked = 0;  // that may be what no longer fits
    }
    const JobRef job = jobs_->find(id);
    if (!job || episode.phase >= Phase::parked || episode.failure) continue;
    if (episode.phase != Phase::confirming && is_stopped(*job)) episode.failure = "it was stopped on the way";
    if (tree_->now() < episode.deadline) continue;
    episode.failure = episode.phase == Phase::confirming ? "the driver did not give its memory back"
                                                         : "it did not answer in time";
  }
}

bool Parking::ask_to_return(Job& job, Episode& episode) {
  // Then it has had its grant, and the journal has lost that.
  if (std::ranges::any_of(job.holders,
                          [](const Session* holder) { return has_spent_any(*holder->credit); })) {
    charge_unasked(job, episode);
    return true;
  }
  if (episode.request) return false;
  // After a cut journal it may still have its reservation, which would count against its own return.
  if (!put_reservation_away(job).empty()) jobs_->save(job);
  const auto parked = std::ranges::find_if(job.holders, &Session::is_parked);
  if (parked == job.holders.end()) {
    job.parking().held_by.clear();
    job.parking().contexts.clear();
    if (job.parking().reservation.empty()) {
      charge_again(job, episode);
      return true;
    }
  }
  const auto asking = std::ranges::find_if(job.holders, &Session::is_waiting);
  const auto asker = asking != job.holders.end() ? asking : parked;
  if (!job.parking().held_by.empty() || asker == job.holders.end() ||
      (asking == job.holders.end() && !episode.is_wanted))
    return false;

  Demand demand = demand_to_return(job, episode);
  if (demand.placements.empty()) {
    charge_again(job, episode);
    return true;
  }
  const auto is_offline = [this](const Placement& each) { return tree_->capacity(each.device).is_offline; };
  if (std::ranges::any_of(demand.placements, is_offline)) return false;
  episode.request = std::make_shared<Return>();
  admission_->submit({.wanted = {.wait = forever, .wants_progress = true, .arrived = tree_->now()},
                      .demand = std::move(demand),
                      .session = sessions_->all().at((*asker)->id),
                      .job = (*asker)->process->job,
                      .caller = episode.request,
                      .apply = std::bind_front(&Parking::take_grant, this)});
  return true;
}

void Parking::take_grant(const Request& granted, Grant grant) {
  Job& job = *granted.job;
  Episode& episode = episodes_.at(job.id);
  episode.request = nullptr;
  host_->wake();
  // It may have asked for less than it has, because nobody could get more at the time. If a reload has since
  // made more room, this grant no longer means that the others have left, so it is dropped and the job asks
  // again.
  if (!covers(granted.demand, demand_to_return(job, episode))) return;
  episode.growth = std::move(grant.charges);
  job.reservation.contexts = std::move(grant.contexts);
  charge_again(job, episode);
}

Demand Parking::demand_to_return(Job& job, const Episode& episode) const {
  std::map<DeviceIndex, Bytes> sizes;
  for (const Session* holder : job.holders) {
    if (!holder->is_parked()) continue;
    for (const DeviceIndex device : holder->credit->devices())
      sizes[device] += holder->credit->granted(device);
  }
  ParkRecord& record = job.parking();
  for (const auto& [device, bytes] : record.contexts) sizes.try_emplace(device, 0);
  for (const auto& [device, bytes] : record.reservation) sizes.try_emplace(device, 0);
  // With no room for what it was waiting for, it would only meet the same deadlock again.
  Placement growth;
  if (const auto waiter = admission_->requests().find(episode.deadlocked);
      waiter != admission_->requests().end()) {
    growth = episode.awaited;
    growth.size = waiter->second.demand.cost(growth, tree_->capacity(growth.device));
    sizes.try_emplace(growth.device, 0);
  }

  Demand demand{.party = job.party, .purpose = Purpose::credit, .on_each = true};
  for (const auto& [device, credit] : sizes) {
    const Bytes reserved = bytes_on(device, record.reservation);
    const Bytes size = std::max(credit + (device == growth.device ? growth.size : 0), reserved);
    // If the budget or the memory has become too small for it, it asks for all that anybody could get.
    const Capacity& capacity = tree_->capacity(device);
    const Bytes of_others = capacity.guaranteed - job.user->party->accounts[device].floor;
    const Bytes memory = saturating_sub(capacity.usable, capacity.permanent + of_others);
    const Bytes most =
        std::min({size, memory, saturating_sub(tree_->machine().accounts[device].ceiling, of_others)});
    // A reservation that returns alone covers what the job holds already, so no limit counts both.
    const bool returns_alone = reserved != 0 && size == reserved && credit == 0;
    const Bytes covered = returns_alone ? job.party->accounts[device].charged : 0;
    demand.placements.push_back({.device = device,
                                 .size = most,
                                 .context_bytes = std::min(bytes_on(device, record.contexts), memory - most),
                                 .entitled = std::max(credit, reserved) + covered});
  }
  return demand;
}

void Parking::withdraw_request(Episode& episode) {
  if (episode.request) admission_->withdraw(*std::exchange(episode.request, nullptr));
}

// What was granted in one piece to the job goes back to the accounts that it came from.
void Parking::charge_again(Job& job, Episode& episode) {
  withdraw_request(episode);
  ParkRecord& record = job.parking();
  for (Charge& granted : episode.growth) {
    const DeviceIndex device = granted.device();
    const Bytes reserved = bytes_on(device, record.reservation);
    granted.shrink_to(saturating_sub(granted.bytes(), std::max(parked_bytes(job, device), reserved)));
  }
  for (const auto& [device, bytes] : std::exchange(record.reservation, {}))
    job.reservation.charges.push_back(tree_->charge(job.party, device, Purpose::reservation, bytes, 0));
  for (const Session* holder : job.holders) holder->credit->unpark(*tree_, holder->process->party);
  record.held_by.clear();
  if (job.course.has_parked_since_ms())
    job.course.set_parked_ms(job.course.parked_ms() +
                             saturating_sub(tree_->now(), job.course.parked_since_ms()));
  job.course.clear_parked_since_ms();
  jobs_->save(job);
  episode.moving_since = tree_->now();
  enter(episode, Phase::restoring);
}

// For memory that is taken already, whatever the budget says.
void Parking::charge_unasked(Job& job, Episode& episode) {
  log(true, "woke unasked", job, fmt::format("bytes={}", host_bytes_of(job, job.parking().contexts)));
  charge_again(job, episode);
  for (const DeviceIndex device : tree_->devices()) admission_->relieve(device);
}

bool Parking::restore(Job& job, Episode& episode) {
  const auto is_running = [](const Session* holder) {
    return holder->parker.is_at_rest_in(ParkStep::running);
  };
  if (std::ranges::all_of(job.holders, is_running)) {
    finish(job, episode);
    return true;
  }
  const auto is_due = [](const Session* holder, ParkStep step) {
    return holder->parker.link != nullptr && holder->parker.is_at_rest_in(step);
  };
  bool may_restore = false;
  if (std::ranges::any_of(job.holders,
                          [&](const Session* holder) { return is_due(holder, ParkStep::parked); })) {
    if (episode.readings.empty()) await_readings(job, episode);
    may_restore = has_readings(episode) && journal_->try_commit() && !device_without_room(job);
    // The time that it waited for a stranger to leave was no swapping.
    if (may_restore && !is_being_restored(job)) episode.moving_since = tree_->now();
  }
  for (Session* holder : job.holders) {
    if (!is_due(holder, ParkStep::locked) && !(may_restore && is_due(holder, ParkStep::parked))) continue;
    holder->parker.ordered = ParkStep::running;
    holder->parker.link->order_parking({ParkStep::running});
  }
  return false;
}

Bytes Parking::yet_to_take(const Job& job, DeviceIndex device) const {
  const Capacity& capacity = tree_->capacity(device);
  // No more than the headroom, which is all that the ledger keeps free.
  const Bytes margin = std::min(64 * mib, capacity.info.global_bytes - capacity.usable);
  // It was all there once, so a figure that the device could never have free is the contexts' fault.
  Bytes bytes = std::min(parked_bytes(job, device) + bytes_on(device, job.park_record->contexts) + margin,
                         saturating_sub(capacity.info.global_bytes, capacity.permanent));
  // The driver may have freed nothing, or be halfway through the restore.
  const BytesByPid& seen = unmanaged_->states.at(device).last.processes;
  for (const Session* holder : job.holders) {
    const auto its = seen.find(holder->process->pid());
    if (holder->parker.step == ParkStep::parked && its != seen.end())
      bytes = saturating_sub(bytes, its->second);
  }
  return bytes;
}

std::optional<DeviceIndex> Parking::device_without_room(const Job& job) const {
  for (const auto& [device, context] : job.park_record->contexts) {
    if (unmanaged_->on(device) == nullptr) return device;
    Bytes taken = unmanaged_->states.at(device).last.total + yet_to_take(job, device);
    for (const auto& [id, episode] : episodes_) {
      const JobRef other = jobs_->find(id);
      if (other && id != job.id && is_being_restored(*other) && other->park_record->contexts.contains(device))
        taken += yet_to_take(*other, device);
    }
    if (taken > tree_->capacity(device).info.global_bytes) return device;
  }
  return std::nullopt;
}

std::vector<Stall> Parking::stalls() const {
  std::vector<Stall> stalls;
  for (const auto& [id, episode] : episodes_) {
    const JobRef job = episode.phase == Phase::restoring ? jobs_->find(id) : nullptr;
    if (!job || is_being_restored(*job) || episode.readings.empty() || !has_readings(episode)) continue;
    const std::optional<DeviceIndex> full = device_without_room(*job);
    if (!full) continue;
    Stall stall{.device = *full, .context_bytes = bytes_on(*full, job->park_record->contexts)};
    for (const Session* holder : job->holders) stall.processes.push_back(holder->process->party);
    stalls.push_back(std::move(stall));
  }
  return stalls;
}

void Parking::finish(Job& job, Episode& episode) {
  constexpr Millis longest_stay = 600'000;  // a job that was stopped on the way has not earned more
  const Millis took = tree_->now() - episode.moving_since;
  const Millis swapping = episode.swapping + took;
  counts_.swapping += swapping;
  job.parking().woke_at = tree_->now();
  job.parking().stays_until = tree_->now() + std::min(stay_per_swap * swapping, longest_stay);
  job.party->is_parked = false;
  log(false, "awake", job, fmt::format("took_ms={}", took));
  episodes_.erase(job.id);
  admission_->resume_parked();
}

std::string Parking::why_not_awake(const Job& job) const {
  const auto found = episodes_.find(job.id);
  if (found == episodes_.end()) return "";
  const Episode& episode = found->second;
  if (const std::string& user = job.park_record->held_by; !user.empty())
    return fmt::format("{} parked it in the middle of its work; `gpubudget wake {}` brings it back", user,
                       job.id);
  if (episode.request) return episode.request->reason;
  for (const auto& [device, context] : job.park_record->contexts) {
    if (tree_->capacity(device).is_offline) return fmt::format("device {} is out of service", device);
  }
  if (episode.phase != Phase::restoring || is_being_restored(job) || episode.readings.empty() ||
      !has_readings(episode))
    return "";
  if (const auto& fault = journal_->fault()) return *fault;
  const std::optional<DeviceIndex> full = device_without_room(job);
  return full ? fmt::format("the driver does not show enough free memory on device {}", *full) : "";
}

}  // namespace gb
