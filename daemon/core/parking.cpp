// The way out, from the choice of a job to the refund of its memory.
#include "daemon/core/parking.hpp"

#include <fmt/format.h>

#include <ranges>

#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr Millis lock_timeout = 15'000;  // the hooks give up sooner
constexpr Millis save_timeout = 30'000;
constexpr Millis save_timeout_per_gib = 2000;  // three times what the driver takes by itself
constexpr Millis confirm_timeout = 3000;
constexpr Millis rest_after_failure = 60'000;
constexpr Millis rest_after_work = 1000;

bool is_any_ordered(const Job& job) {
  return std::ranges::any_of(job.holders,
                             [](const Session* holder) { return holder->parker.ordered.has_value(); });
}

void order(Session& holder, const ParkOrder& order) {
  holder.parker.ordered = order.step;
  holder.parker.link->order_parking(order);
}

// The arbiter may plan anew from inside these calls.
void tell_arbiter(std::vector<Reclaimer::Evicted>& done, std::vector<Charge> freed) {
  for (const Reclaimer::Evicted& each : std::exchange(done, {})) each(std::exchange(freed, {}), nullptr);
}

}  // namespace

void Parking::park(Job& job, ParkMotive motive, Reclaimer::Evicted done) {
  // A plan over several devices can name one job twice.
  const auto [found, is_new] = episodes_.try_emplace(job.id, Episode{.motive = motive, .plan = plan_});
  if (done) found->second.done.push_back(std::move(done));
  if (is_new) job.parking().contexts = contexts_of(job, *tree_);
  host_->wake();
}

void Parking::park_for_deadlock(const Request& waiter, const Placement& fitting) {
  park(*waiter.job, ParkMotive::deadlock);
  Episode& episode = episodes_.at(waiter.job->id);
  episode.deadlocked = waiter.id;
  episode.awaited = fitting;
}

void Parking::park_by_hand(Job& job, const std::string& user) {
  if (policy_->park_bytes == 0)
    throw Error(Cause::unsupported, "parking is off; an admin turns it on with the daemon's `park` setting");
  if (const JobState state = state_of(job); state == JobState::parking || state == JobState::parked) return;
  std::string reason = is_involved(job) ? "it is waking" : obstacle_to_parking(job, *unmanaged_);
  if (reason.empty()) reason = is_stopped(job) ? "it is stopped" : lacks_host_room(job);
  if (!reason.empty()) throw Error(Cause::failed, fmt::format("job {} cannot be parked: {}", job.id, reason));
  ++plan_;
  park(job, ParkMotive::by_hand);
  episodes_.at(job.id).parked_by = user;
}

void Parking::report(Session& holder, Link& link, const ParkReport& report) {
  Job& job = *holder.process->job;
  const ParkerState before = std::exchange(holder.parker, {.link = &link, .step = report.step});
  const auto found = episodes_.find(job.id);
  const bool is_on_the_way_out = found != episodes_.end() && found->second.phase < Phase::parked;
  if (is_on_the_way_out && report.step != before.ordered.value_or(before.step)) {
    if (!found->second.failure) {
      found->second.failure = report.failure.empty() ? ""
                                                     : fmt::format("process {} {}", holder.process->pid(),
                                                                   printable(report.failure));
    }
  } else if (holder.is_parked() && report.step != ParkStep::parked) {
    charge_unasked(job, adopt(job, Phase::parked));  // it woke by itself while there was no daemon
  } else if (report.step == ParkStep::parked && !holder.is_parked() && !is_on_the_way_out &&
             (holder.is_taken_at_its_word ||
              (found != episodes_.end() && found->second.phase == Phase::parked))) {
    // The journal was cut, and nothing says that its bytes were not given to somebody else.
    holder.credit->park();
    Episode& episode = adopt(job, Phase::parked);
    withdraw_request(episode);
    enter(episode, Phase::parked);
  } else if (report.step != ParkStep::running &&
             (found == episodes_.end() || found->second.phase == Phase::restoring)) {
    // Its processes turn up one by one, and each may add a device on which the job needs room.
    adopt(job, Phase::restoring).readings.clear();
  }
  holder.is_taken_at_its_word = false;
  if (before.ordered == ParkStep::running || before.step > report.step) {
    // The last reading may not show what it has just taken.
    for (auto& [id, episode] : episodes_) {
      if (episode.phase == Phase::restoring) episode.readings.clear();
    }
  }
  host_->wake();
}

bool Parking::run() {
  bool has_moved = false;
  ++plan_;
  const auto ids = std::views::keys(episodes_);
  for (const JobId id : std::vector(ids.begin(), ids.end())) {
    while (episodes_.contains(id) && advance(id)) has_moved = true;
  }
  if (has_moved) on_change();
  return has_moved;
}

bool Parking::advance(JobId id) {
  const JobRef job = jobs_->find(id);
  Episode& episode = episodes_.at(id);
  if (!job) {
    tell_arbiter(episodes_.extract(id).mapped().done, {});
    return true;
  }
  if (episode.phase < Phase::parked) {
    for (const Session* holder : job->holders) {
      if (episode.failure || episode.phase == Phase::chosen) break;
      // One that has lost the daemon unlocks itself. And after a restart, one may turn up that nobody knew
      // of.
      const bool is_member = !holder->parker.is_at_rest_in(ParkStep::running);
      if (is_member ? holder->parker.link == nullptr : has_spent_any(*holder->credit))
        episode.failure = fmt::format("process {} was out of reach", holder->process->pid());
    }
    if (episode.failure) {
      call_off(*job, episode);
      return true;
    }
  }
  switch (episode.phase) {
    case Phase::chosen:
      lock(*job, episode);
      return true;
    case Phase::locking:
      return save(*job, episode);
    case Phase::saving:
      if (is_any_ordered(*job)) return false;
      enter(episode, Phase::confirming, confirm_timeout);
      await_readings(*job, episode);
      return true;
    case Phase::confirming:
      return confirm(*job, episode);
    case Phase::parked:
      return ask_to_return(*job, episode);
    case Phase::restoring:
      break;
  }
  return restore(*job, episode);
}

void Parking::lock(Job& job, Episode& episode) {
  job.party->is_parked = true;
  admission_->set_aside(job);
  // From here on none of its processes can allocate without asking.
  for (const Session* holder : job.holders) {
    for (const DeviceIndex device : holder->credit->devices()) holder->credit->take_back(device);
  }
  episode.moving_since = tree_->now();
  enter(episode, Phase::locking, lock_timeout);
  job.parking().contexts = contexts_of(job, *tree_);
  jobs_->save(job);
  if (std::string obstacle = obstacle_to_parking(job, *unmanaged_); !obstacle.empty()) {
    episode.failure = std::move(obstacle);
  } else if (host_bytes() > policy_->park_bytes) {
    episode.failure = "the host memory for parked jobs is used up";
  } else {
    ParkOrder to_lock{ParkStep::locked, host_bytes(Phase::saving), episode.motive == ParkMotive::idle};
    to_lock.user_bytes = host_bytes(Phase::saving, job.user.get());
    for (const auto& [device, bytes] : job.parking().contexts)
      to_lock.context_bytes = std::max(to_lock.context_bytes, bytes);
    for (Session* holder : job.holders) {
      if (holder->parker.link != nullptr) order(*holder, to_lock);
    }
  }
}

bool Parking::save(Job& job, Episode& episode) {
  for (const auto& [id, other] : episodes_) {
    if (other.plan != episode.plan || other.phase > Phase::locking) continue;
    const JobRef its = jobs_->find(id);
    if (other.phase == Phase::chosen || other.failure || (its && is_any_ordered(*its))) return false;
  }
  const Bytes bytes = host_bytes_of(job, job.parking().contexts);
  enter(episode, Phase::saving, save_timeout + bytes / gib * save_timeout_per_gib);
  for (Session* holder : job.holders) {
    if (holder->parker.step == ParkStep::locked) order(*holder, {ParkStep::parked});
  }
  return true;
}

std::vector<Charge> Parking::put_reservation_away(Job& job) {
  std::vector<Charge> freed = std::exchange(job.reservation.charges, {});
  for (const Charge& reservation : freed)
    job.parking().reservation[reservation.device()] = reservation.bytes();
  std::ranges::move(std::exchange(job.reservation.contexts, {}), std::back_inserter(freed));
  return freed;
}

bool Parking::confirm(Job& job, Episode& episode) {
  if (!has_readings(episode)) return false;
  for (const Session* holder : job.holders) {
    for (const auto& [device, number] : episode.readings) {
      const bool is_still_there =
          holder->parker.step == ParkStep::parked && holder->process->party->accounts[device].overhead != 0;
      if (is_still_there || unmanaged_->on(device) == nullptr) return false;
    }
  }

  std::vector<Charge> freed = put_reservation_away(job);
  for (const Session* holder : job.holders) {
    if (holder->parker.step == ParkStep::parked)
      std::ranges::move(holder->credit->park(), std::back_inserter(freed));
  }
  // A call that waits, at its gate or for memory, would undo at once what somebody has asked for.
  if (episode.is_wanted || std::ranges::any_of(job.holders, &Session::is_waiting))
    job.parking().held_by = episode.parked_by;
  job.parking().failure.clear();
  job.parking().failed_until = 0;
  job.course.set_parkings(job.course.parkings() + 1);
  job.course.set_parked_since_ms(tree_->now());
  jobs_->save(job);

  episode.swapping = tree_->now() - episode.moving_since;
  ++counts_.parkings.at(static_cast<std::size_t>(episode.motive));
  enter(episode, Phase::parked);
  log(false, "parked", job,
      fmt::format("why={} bytes={} stayed_ms={} took_ms={}",
                  park_motive_names.at(static_cast<std::size_t>(episode.motive)),
                  host_bytes_of(job, job.parking().contexts),
                  saturating_sub(episode.moving_since, job.parking().woke_at.value_or(job.party->started)),
                  episode.swapping));
  tell_arbiter(episode.done, std::move(freed));
  return true;
}

// The job has stayed charged, so it only has to be told to run.
void Parking::call_off(Job& job, Episode& episode) {
  const std::string failure = std::exchange(episode.failure, std::nullopt).value_or("");
  // The rest grows with the time that was lost, so that no number of such jobs can keep an asker waiting.
  constexpr Millis rest_per_lost_time = 30;
  const Millis lost = episode.phase == Phase::chosen ? 0 : tree_->now() - episode.moving_since;
  job.parking().failure = failure;
  // A job that only turned out not to be idle can still be parked for its priority, or in a deadlock.
  const bool was_busy = failure.empty() && episode.motive == ParkMotive::idle;
  (was_busy ? job.parking().busy_until : job.parking().failed_until) =
      tree_->now() +
      std::max(failure.empty() ? rest_after_work : rest_after_failure, rest_per_lost_time * lost);
  if (!failure.empty()) {
    ++counts_.failures;
    log(true, "not parked", job, "reason=" + quote(failure));
  }
  // Without this job the plan would not give the asker enough.
  std::vector<Reclaimer::Evicted> done;
  for (auto& [id, other] : episodes_) {
    if (&other != &episode && (other.plan != episode.plan || other.phase > Phase::locking)) continue;
    if (const JobRef its = jobs_->find(id)) its->party->is_parked = true;
    other.failure.reset();
    other.moving_since = tree_->now();
    enter(other, Phase::restoring);
    std::ranges::move(std::exchange(other.done, {}), std::back_inserter(done));
  }
  tell_arbiter(done, {});
}

void Parking::enter(Episode& episode, Phase phase, Millis time_allowed) const {
  episode.phase = phase;
  episode.deadline = saturating_add(tree_->now(), time_allowed);
  episode.readings.clear();
}

void Parking::await_readings(const Job& job, Episode& episode) const {
  for (const auto& [device, bytes] : job.park_record->contexts)
    episode.readings[device] = unmanaged_->next_reading(device);
  if (!episode.readings.empty()) wants_reading();
}

bool Parking::has_readings(const Episode& episode) const {
  return std::ranges::all_of(episode.readings, [this](const auto& reading) {
    const auto state = unmanaged_->states.find(reading.first);
    return state != unmanaged_->states.end() && state->second.ended >= reading.second;
  });
}

JobState Parking::state_of(const Job& job) const {
  const auto found = episodes_.find(job.id);
  if (found == episodes_.end()) return JobState::running;
  if (found->second.phase != Phase::parked)
    return found->second.phase < Phase::parked ? JobState::parking : JobState::waking;
  // If its parked processes have ended, only its reservation is away, until the next one needs it.
  return std::ranges::any_of(job.holders, &Session::is_parked) ? JobState::parked : JobState::running;
}

std::string Parking::why_not(const Job& job) const {
  if (is_involved(job)) return "it is parked already";
  std::string reason = obstacle_to_parking(job, *unmanaged_);
  if (reason.empty()) reason = exemption_from_parking(job, tree_->now());
  return reason.empty() ? lacks_host_room(job) : reason;
}

std::string Parking::lacks_host_room(const Job& job) const {
  const Bytes needed = host_bytes_of(job, contexts_of(job, *tree_));
  const Bytes room = host_room();
  if (needed <= room && policy_->park_bytes != 0) return "";
  return fmt::format("it needs {} of host memory, and `park` leaves {}", format_bytes(needed),
                     format_bytes(room));
}

Bytes Parking::host_bytes(Phase up_to, const User* only_of) const {
  Bytes total = 0;
  for (const auto& [id, episode] : episodes_) {
    const JobRef job = jobs_->find(id);
    if (job && episode.phase <= up_to && (only_of == nullptr || job->user.get() == only_of))
      total += host_bytes_of(*job, job->parking().contexts);
  }
  return total;
}

Bytes Parking::host_room() const {
  return saturating_sub(policy_->park_bytes, host_bytes());
}

Bytes Parking::parked_bytes(const Job& job, DeviceIndex device) {
  Bytes bytes = 0;
  for (const Session* holder : job.holders) {
    if (holder->is_parked() || holder->parker.step == ParkStep::parked)
      bytes += holder->credit->granted(device);
  }
  return bytes;
}

Bytes Parking::parked_bytes(DeviceIndex device) const {
  Bytes bytes = 0;
  for (const auto& [id, episode] : episodes_) {
    if (const JobRef job = jobs_->find(id)) bytes += parked_bytes(*job, device);
  }
  return bytes;
}

void Parking::log(bool is_warning, const char* event, const Job& job, const std::string& more) const {
  host_->log(is_warning, fmt::format("{}: {} {}", event, job.log_fields(), more));
}

}  // namespace gb
