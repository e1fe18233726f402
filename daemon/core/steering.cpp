#include "daemon/core/steering.hpp"

#include <fmt/format.h>

namespace gb {
namespace {

// How long a keeper has to kill its job before the holders are told to kill themselves.
constexpr Millis keeper_allowance = 2000;

}  // namespace

void Steering::check_priority(const Actor& actor, Priority priority) const {
  const std::uint32_t uid = actor.credentials.uid;
  const Priority most =
      policy.user(uid).max_priority.value_or(actor.is_admin ? Priority::high : Priority::normal);
  if (priority <= most) return;
  throw Error(Cause::denied,
              fmt::format("user {} may ask for no priority above {}; an admin can raise their max_priority",
                          users.name_of(uid), name_of(most)));
}

void Steering::check_no_park(const Actor& actor) const {
  const std::uint32_t uid = actor.credentials.uid;
  if (policy.park_bytes == 0 || policy.user(uid).allow_no_park.value_or(actor.is_admin)) return;
  throw Error(Cause::denied,
              fmt::format("user {} may not use --no-park; an admin can set allow_no_park. A job with "
                          "--reserve is not parked either",
                          users.name_of(uid)));
}

JobRef Steering::job_for(const Actor& actor, JobId id, const char* verb) const {
  JobRef job = jobs.find(id);
  if (!job)
    throw Error(Cause::not_found, jobs.has_ended(id) ? fmt::format("job {} has ended", id)
                                                     : fmt::format("there is no job {}", id));
  if (job->user->uid != actor.credentials.uid && !actor.is_admin) {
    throw Error(Cause::denied, fmt::format("job {} belongs to user {}; only they or an admin may {} it", id,
                                           job->user->name(), verb));
  }
  if (actor.within && !actor.is_admin && !job->is_within(*actor.within))
    throw Error(Cause::denied, fmt::format("job {} is outside {}, from where nobody may {} it", id,
                                           actor.within->name(), verb));
  return job;
}

JobRef Steering::job_to_change(const Actor& actor, JobId id, const char* verb) const {
  JobRef job = job_for(actor, id, verb);
  if (!job->cluster) return job;
  throw Error(Cause::denied, fmt::format("job {0} ({1}) is a cluster job, and nobody can {2} it here; its "
                                         "scheduler ends it, or an admin with `gpubudget close {0}`",
                                         id, job->name(), verb));
}

void Steering::log(const Actor& actor, const std::string& act) const {
  host.log(false, fmt::format("{} by={} by_pid={}", act, users.name_of(actor.credentials.uid),
                              actor.credentials.pid));
}

void Steering::cancel(const Actor& actor, Job& job, Millis grace) const {
  const Millis kill_at = saturating_add(tree.now(), grace);
  if (job.stop) {
    job.stop->set_kill_at_ms(std::min(job.stop->kill_at_ms(), kill_at));
  } else {
    job.stop.emplace().set_kill_at_ms(kill_at);
    job.stop->set_cancelled_by(users.name_of(actor.credentials.uid));
  }
  jobs.save(job);
  log(actor, "cancelled: " + job.log_fields());
}

void Steering::deliver() const {
  for (const auto& [id, session] : sessions.all()) {
    const Process& process = *session->process;
    if (process.queued_job && process.queued_job->stop) admission.cancel(*session);
    if (session->credit) {
      update_page(*session);
    } else if (process.job) {
      for (Link* link : session->links) remind(*process.job, *link);
    }
    // It may be a command, such as `alloc --wait`, that never looks at its page.
    if (process.job && process.job->stop && !process.job->terms.has_keeper) admission.cancel(*session);
  }
}

void Steering::remind(const Job& job, Link& keeper) const {
  if (job.stop)
    keeper.ask_to_stop(saturating_sub(job.stop->kill_at_ms(), tree.now()), job.stop->cancelled_by());
}

void Steering::update_page(const Session& holder) const {
  StopOrder order = StopOrder::none;
  for (const Job* job : holder.process->job->lineage()) {
    if (!job->stop) continue;
    const bool has_keeper = job->terms.has_keeper;
    if (tree.now() >= saturating_add(job->stop->kill_at_ms(), has_keeper ? keeper_allowance : 0)) {
      order = StopOrder::kill;
    } else if (!has_keeper && order == StopOrder::none) {
      order = job->stop->cancelled_by().empty() ? StopOrder::out_of_time : StopOrder::cancelled;
    }
  }
  // The hooks and the library in one process have a page each, and one warning is enough.
  const bool is_first = *holder.process->sessions.begin() == holder.id;
  if (order == StopOrder::kill || (order != StopOrder::none && is_first))
    holder.credit->page().order_stop(order);
}

void Steering::set_limit(const Actor& actor, Job& job, Size limit) const {
  for (const DeviceIndex device : tree.devices()) {
    const Bytes bytes = policy.bytes(limit, device, unlimited);
    const Bytes present = job.party->accounts[device].ceiling;
    if (!job.devices.empty() && !job.devices.contains(device)) continue;
    if (bytes > present && !actor.is_admin) {
      throw Error(Cause::denied, fmt::format("the limit of job {} is {}; only an admin may raise it", job.id,
                                             format_bytes(present)));
    }
    if (!job.queued) continue;
    const Bytes reserve = policy.bytes(journal::size_of(job.queued->size()), device, 0);
    if (bytes < reserve) {
      throw Error(Cause::invalid,
                  fmt::format("job {} is queued for {}, which is more; cancel it and submit it anew", job.id,
                              format_bytes(reserve)));
    }
  }
  JobTerms terms = job.terms;
  terms.limit = limit;
  reservations.change_terms(job, std::move(terms));
  for (Charge& charge : job.reservation.charges)
    charge.shrink_to(job.party->accounts[charge.device()].ceiling);
  if (job.park_record) {
    for (auto& [device, bytes] : job.park_record->reservation)
      bytes = std::min(bytes, job.party->accounts[device].ceiling);
  }
  jobs.save(job);
  const Bytes shown =
      job.party->accounts[*(job.devices.empty() ? tree.devices() : job.devices).begin()].ceiling;
  log(actor, fmt::format("limited: {} limit_bytes={}", job.log_fields(),
                         shown == unlimited ? "none" : std::to_string(shown)));
}

void Steering::poll() const {
  bool is_any_stopping = false;
  bool is_any_new = false;
  for (const JobRef& job : jobs.all()) {
    const Millis deadline = saturating_add(job->party->started, job->party->time_limit);
    if (!job->stop && tree.now() >= deadline) {
      // From now and not from the deadline, which may have passed while there was no daemon.
      job->stop.emplace().set_kill_at_ms(tree.now() + usual_grace);
      jobs.save(*job);
      host.log(false, "out of time: " + job->log_fields());
      is_any_new = true;
    }
    is_any_stopping = is_any_stopping || job->stop;
  }
  if (is_any_new) return deliver();
  if (!is_any_stopping) return;
  for (const auto& [id, session] : sessions.all()) {
    if (session->credit) update_page(*session);
  }
}

}  // namespace gb
