#include "daemon/core/reservations.hpp"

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

void Reservations::open_job(const SessionRef& launcher, const Credentials& opener, JobTerms terms,
                            const std::optional<Wanted>& reserve, CallerRef caller) {
  const JobRef& own = launcher->process->job;
  // A launcher opens one job, and asks twice only if the answer was lost.
  if (own && own->token != launcher->process->token) return (void)caller->accept({.job = own.get()});
  const JobRef job = jobs.open(opener, own, std::move(terms));
  if (!reserve) return start(*launcher, job, {}, *caller);
  admission.submit({.wanted = *reserve,
                    .demand = demand_for(*job, *reserve),
                    .session = launcher,
                    .job = job,
                    .caller = std::move(caller),
                    .apply = [this](const Request& granted, Grant grant) {
                      start(*granted.session, granted.job, std::move(grant), *granted.caller);
                    }});
}

void Reservations::start(Session& launcher, const JobRef& job, Grant reservation, Caller& caller) {
  if (!reservation.charges.empty()) job->devices = {};
  for (const Charge& charge : reservation.charges) job->devices.insert(charge.device());
  job->reservation = std::move(reservation);
  job->is_placeholder = false;
  jobs.set_token(job, job->token);
  const JobRef outer = std::exchange(launcher.process->job, job);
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
  JobRef job = jobs.find(token);
  if (job ? job->user != launcher->process->user : !launcher->predates_daemon())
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
