#include "daemon/core/reservations.hpp"

#include "daemon/core/launcher_relay.hpp"
#include "daemon/core/transaction.hpp"

namespace gb {

// NOLINTBEGIN(performance-unnecessary-value-param): they are moved, which the check misses
void Reservations::reserve(const SessionRef& holder, const Wanted& wanted, CallerRef caller) {
  Request request = admission.request_for(holder, wanted, Purpose::reservation, std::move(caller));
  request.lease = users.lease(holder->process->user, {Resource::handles});
  request.apply = [](Request& granted, Grant grant) {
    const Receipt receipt{.device = grant.charges.front().device(), .size = grant.charges.front().bytes()};
    grant_claim(*granted.session, {.reservation = std::move(grant), .lease = std::move(granted.lease)},
                *granted.caller, receipt);
  };
  admission.submit(std::move(request));
}
// NOLINTEND(performance-unnecessary-value-param)

Demand Reservations::demand_for(const Job& job, const Wanted& reserve) const {
  Demand demand = admission.demand_for(reserve, job, job.party, Purpose::reservation);
  for (const Placement& placement : demand.placements) {
    if (const Bytes limit = job.party->accounts[placement.device].ceiling; placement.size > limit) {
      throw Error(Cause::invalid, "the reservation (" + format_bytes(placement.size) +
                                      ") is above the job's limit (" + format_bytes(limit) + ")");
    }
  }
  return demand;
}

Request Reservations::request_for(const SessionRef& launcher, const JobRef& job, const Wanted& reserve) {
  return {.wanted = reserve,
          .demand = demand_for(*job, reserve),
          .session = launcher,
          .job = job,
          .caller = std::make_shared<LauncherRelay>(jobs, launcher),
          .apply = [this](const Request& granted, Grant grant) {
            start(*granted.session, granted.job, std::move(grant), *granted.caller);
          }};
}

void Reservations::open_job(const SessionRef& launcher, const Credentials& opener, JobTerms terms,
                            std::optional<Wanted> reserve, CallerRef caller) {
  Process& process = *launcher->process;
  const JobRef& own = process.job;
  // A launcher opens one job, and asks twice only if the answer was lost.
  if (own && own->token != process.token) return (void)caller->accept({.job = own.get()});
  const auto attach = [&](const Request& request) {
    static_cast<LauncherRelay&>(*request.caller).attach(std::move(caller));
  };
  if (launcher->is_waiting()) {
    const RequestId queued = *launcher->requests.begin();
    attach(admission.requests().at(queued));
    return admission.resume_reports(queued, reserve.value_or(Wanted()));
  }
  JobRef job = std::exchange(process.queued_job, nullptr);
  if (const auto stop = job ? job->stop : std::nullopt)
    throw Error(Cause::failed,
                "job " + std::to_string(job->id) + " was cancelled by " + stop->cancelled_by());
  if (job) {
    jobs.set_terms(*job, std::move(terms));
  } else {
    job = jobs.open(opener, own, std::move(terms));
  }
  job->course.set_is_launched(true);
  if (!reserve) reserve = undrained_devices(*job);
  if (!reserve) return start(*launcher, job, {}, *caller);

  Request request = request_for(launcher, job, *reserve);
  attach(request);
  if (reserve->wait != 0) {
    journal::Job::Queued& queued = job->queued.emplace();
    journal::set(*queued.mutable_size(), reserve->size);
    queued.set_devices(reserve->devices.bits);
    queued.set_on_each(reserve->on_each);
    queued.set_count(static_cast<std::uint32_t>(reserve->count));
    queued.set_wait_ms(
        saturating_add(saturating_sub(reserve->arrived, job->course.submitted_ms()), reserve->wait));
    jobs.save(*job);
  }
  process.queued_job = job;
  launcher->save();
  admission.submit(std::move(request));
}

// A program that may use any device would take a drained one for its first choice, and be refused there. So
// while some are drained, a job that names none is given the others.
std::optional<Wanted> Reservations::undrained_devices(const Job& job) const {
  DeviceSet open;
  bool is_any_drained = false;
  for (const DeviceIndex device : tree.devices()) {
    const Capacity& capacity = tree.capacity(device);
    is_any_drained = is_any_drained || capacity.drain_reason;
    if (!capacity.drain_reason && !capacity.is_offline) open.insert(device);
  }
  if (!is_any_drained || !job.devices.empty()) return std::nullopt;
  return Wanted{.devices = open, .on_each = !open.empty(), .arrived = tree.now()};
}

void Reservations::requeue(const SessionRef& launcher, DeviceSet devices) try {
  const JobRef job = launcher->process->queued_job;
  const journal::Job::Queued queued = job->queued.value_or(journal::Job::Queued());
  Request request = request_for(launcher, job,
                                {.size = journal::size_of(queued.size()),
                                 .devices = devices,
                                 .on_each = queued.on_each(),
                                 .wait = queued.wait_ms(),
                                 .arrived = std::min(job->course.submitted_ms(), tree.now()),
                                 .count = std::max(queued.count(), 1U)});
  request.is_restored = true;
  request.is_overdue = queued.is_overdue();
  admission.submit(std::move(request));
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the launcher gets the same error when it asks again
}

void Reservations::start(Session& launcher, const JobRef& job, Grant reservation, Caller& caller) {
  if (!reservation.charges.empty()) job->devices = {};
  for (const Charge& charge : reservation.charges) {
    job->devices.insert(charge.device());
    job->course.set_reserved_bytes(std::max(job->course.reserved_bytes(), charge.bytes()));
  }
  job->placements = std::exchange(reservation.placements, {});
  job->reservation = std::move(reservation);
  job->is_placeholder = false;
  job->course.set_is_launched(true);
  jobs.start(*job);
  jobs.set_token(job, job->token);
  const JobRef outer = std::exchange(launcher.process->job, job);
  launcher.process->queued_job = nullptr;
  launcher.save();
  Transaction transaction(*launcher.journal, [&] {
    launcher.process->job = outer;
    launcher.save();
  });
  transaction.commit();
  transaction.deliver(caller, {.job = job.get()});
}

void Reservations::reopen_job(const SessionRef& launcher, const Credentials& opener, JobTerms terms,
                              const std::optional<Wanted>& reserve, const JobToken& token, Caller& caller) {
  if (launcher->process->queued_job) throw Error(Cause::invalid, "this launcher has a job in the queue");
  JobRef job = jobs.find(token);
  if (job ? job->user != launcher->process->user || job->cluster : !launcher->predates_daemon())
    throw Error(Cause::not_found, "the daemon does not know this job");
  if (!job) job = jobs.open_placeholder(opener, launcher->process->job, terms, token);
  if (!job->is_placeholder) {
    launcher->process->job = job;
    launcher->save();
    return (void)caller.accept({.job = job.get()});
  }
  job->party->pid = opener.pid;
  change_terms(*job, std::move(terms));
  // This skips the hold after a recovery, which is there for such claims. But it never overdraws the budget.
  std::optional<Grant> grant = reserve ? admission.try_admit(demand_for(*job, *reserve)) : Grant();
  if (!grant) throw Error(Cause::failed, "the memory that it had reserved has been granted to others");
  start(*launcher, job, std::move(*grant), caller);
}

void Reservations::change_terms(Job& job, JobTerms terms) const {
  credit.collect(DeviceSet{~0ULL},
                 false);  // what was handed out under the old limit must not be spent under the new
  jobs.set_terms(job, std::move(terms));
  sessions.publish_ceilings();
  admission.review();
}

Bytes Reservations::release(const Job& job) const {
  const auto reserved = [&] {
    Bytes total = 0;
    for (const Account& account : job.party->accounts) total += account.reserved();
    return total;
  };
  const Bytes before = reserved();
  for (const JobRef& inner : jobs.all()) {
    if (!inner->is_within(job)) continue;
    inner->reservation = {};
    if (inner->park_record) inner->park_record->reservation.clear();
    jobs.save(*inner);
  }
  for (const auto& [id, session] : sessions.all()) {
    if (!session->holds_within(job)) continue;
    for (auto& [handle, claim] : session->claims) {
      if (!std::exchange(claim.reservation, {}).charges.empty()) session->save_claim(handle);
    }
  }
  return before - reserved();
}

}  // namespace gb
