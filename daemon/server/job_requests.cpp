// Requests that open, follow and take from jobs.
#include "daemon/server/requests.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

constexpr std::size_t max_label_bytes = 64;

std::string label(std::string_view text) {
  return printable(text.substr(0, max_label_bytes));
}

void list_devices(const Service& service, const Job& job, pb::Summary& summary) {
  for (const DeviceIndex index : job.devices.empty() ? service.ledger.books().devices() : job.devices) {
    const Account& account = job.party->accounts[index];
    pb::Summary::Device& device = *summary.add_devices();
    device.set_index(index);
    device.set_name(service.devices.at(index).info().name);
    device.set_peak_bytes(account.peak);
    if (account.ceiling != unlimited) device.set_limit_bytes(account.ceiling);
    summary.set_peak_bytes(std::max(summary.peak_bytes(), account.peak));
  }
}

void reply_with_job(const Call& call, const Job& job) {
  pb::Reply reply;
  reply.mutable_job()->set_id(job.id);
  reply.mutable_job()->set_token(job.token);
  reply.mutable_job()->set_devices(job.devices.bits);
  call.reply(reply);
}

}  // namespace

Task<> open_job(Call call, pb::OpenJob request) {
  if (call.session().credit) throw Error(Cause::invalid, "only a launcher opens a job");
  // A launcher opens one job, and asks twice only if the answer was lost in a restart.
  if (const JobRef& own = call.process().job; own && own->token != call.process().token)
    co_return reply_with_job(call, *own);
  JobTerms terms{.command = label(request.command()), .wait = request.wait_ms(), .tally = request.tally()};
  if (request.has_limit()) terms.limit = decode(request.limit());
  const Peer& peer = call.connection().peer();
  const JobRef job = call.service().jobs.open(call.process().user, peer.pid, peer.gids, call.process().job,
                                              std::move(terms));

  if (request.has_reserve()) {
    const Ask ask = call.ask(request.reserve(), *job, job->party, Purpose::reservation);
    for (const Option& option : ask.options) {
      const Bytes limit = job->party->accounts[option.device].ceiling;
      if (option.size > limit) {
        throw Error(Cause::invalid, "the reservation (" + format_bytes(option.size) +
                                        ") is above the job's limit (" + format_bytes(limit) + ")");
      }
    }
    Verdict<Grant> verdict = co_await call.obtain(ask, request.reserve());
    if (!verdict) co_return call.refuse(verdict.refusal(), *job);
    job->devices = {};
    for (const Charge& charge : verdict->charges) job->devices.insert(charge.device());
    job->reservation = std::move(*verdict);
  }
  job->issue_token();
  call.service().jobs.write_down(*job);
  call.session().move_launcher(job);
  call.service().journal.commit_or([&] { call.session().move_launcher(job->parent); });
  reply_with_job(call, *job);
}

Task<> watch(Call call) {
  const JobRef job = call.process().job;
  Wait wait(*call.service().io, forever);
  wait.join(call.job().refused);
  wait.join(call.connection().state().waits);
  while (!job->first_refusal && !wait.is_over()) co_await wait.sleep();
  if (job->first_refusal) co_return call.refuse_quietly(*job->first_refusal);
  call.done();
}

void summarize(const Call& call) {
  Service& service = call.service();
  service.holders.reap(call.job());
  const Job& job = call.job();  // only now: the caller may have been among those that were gone
  for (const auto& [id, session] : service.holders.sessions()) {
    if (!session->holds_within(job)) continue;
    for (const DeviceIndex device : session->credit->devices()) session->credit->read(device);
  }
  pb::Reply reply;
  pb::Summary& summary = *reply.mutable_summary() = job.summary;
  summary.set_job(job.id);
  summary.set_command(job.terms.command);
  list_devices(service, job, summary);
  if (summary.has_unmanaged_device() && summary.peak_bytes() == 0 && summary.refusals() == 0)
    summary.set_governed(false);
  job.never_released.write_to(*summary.mutable_never_released());
  for (const pb::Summary::SizeClass& size_class : summary.never_released()) {
    summary.set_never_released_bytes(summary.never_released_bytes() + size_class.bytes());
  }
  call.reply(reply);
}

void take_notice(const Call& call, const pb::Notice& notice) {
  for (Job* job : call.job().lineage()) {
    if (notice.driver_failed()) job->summary.set_driver_failures(job->summary.driver_failures() + 1);
    if (!notice.unmanaged_device().empty())
      job->summary.set_unmanaged_device(label(notice.unmanaged_device()));
  }
  call.done();
}

void release(const Call& call, std::uint64_t job_id) {
  Service& service = call.service();
  const JobRef job = service.jobs.find(job_id);
  if (!job) throw Error(Cause::not_found, "there is no job " + std::to_string(job_id));
  if (job->user != call.connection().user() && !call.connection().peer().is_admin()) {
    throw Error(Cause::denied, "job " + std::to_string(job_id) + " belongs to user " + job->user->name() +
                                   "; only they or an admin may release it");
  }
  const auto reserved = [&] {
    Bytes total = 0;
    for (const Account& account : job->party->accounts) total += account.reserved();
    return total;
  };
  service.creditors.sweep(service.ledger.books().devices());
  const Bytes before = reserved();
  for (const JobRef& inner : service.jobs.all()) {
    if (!inner->is_within(*job)) continue;
    inner->reservation = {};
    service.jobs.write_down(*inner);
  }
  for (const auto& [id, session] : service.holders.sessions()) {
    if (!session->holds_within(*job)) continue;
    for (auto& [handle, claim] : session->claims) {
      if (!std::exchange(claim.reservation, {}).charges.empty()) session->write_down(handle);
    }
  }
  call.number(before - reserved());
}

}  // namespace gb
