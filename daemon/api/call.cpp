#include "daemon/api/call.hpp"

#include <fmt/format.h>

#include "daemon/core/job_summary.hpp"
#include "daemon/monitor/process.hpp"
#include "proto/wire/encode.hpp"

namespace gb {

Wanted decode(const pb::Demand& demand) {
  return {decode(demand.size()),
          {demand.devices()},
          demand.on_each(),
          demand.wait_ms(),
          demand.progress(),
          steady_now(),
          std::max(demand.count(), 1U)};
}

Call::Call(Api& api, ClientRef client, std::uint64_t id) : api_(&api), client_(std::move(client)), id_(id) {
  link = client_.get();
  ++client_->calls_in_flight;
}

Call::~Call() {
  if (--client_->calls_in_flight == 0) client_->working_on = {};
}

Actor Call::actor() const {
  const JobRef outer = core().cluster_jobs.job_of(peer().pid);
  return {peer(), is_admin(peer()), outer && outer->user->uid == cluster_uid ? outer : nullptr};
}

const SessionRef& Call::session() const {
  const SessionRef& session = client_->session;
  if (is_gone() || (session && !session->process)) throw Error(Cause::invalid, "the session has ended");
  if (!session) throw Error(Cause::invalid, "an observer can only ask for reports");
  return session;
}

const SessionRef& Call::holder() const {
  const SessionRef& holder = session();
  if (!holder->credit) throw Error(Cause::invalid, "a launcher cannot hold memory");
  if (holder->must_resume()) throw Error(Cause::invalid, "the session must be resumed first");
  return holder;
}

Job& Call::job() const {
  if (!session()->process->job) throw Error(Cause::invalid, "this session is in no job");
  return *session()->process->job;
}

Claim& Call::claim(std::uint64_t handle) const {
  const auto found = holder()->claims.find(handle);
  if (found == holder()->claims.end())
    throw Error(Cause::not_found,
                fmt::format("handle {} is not this session's, or was already closed", handle));
  return found->second;
}

CallerRef Call::keep() {
  if (client_->calls_in_flight > max_calls_in_flight)
    throw Error(Cause::exhausted,
                fmt::format("a connection may have {} requests in progress", max_calls_in_flight));
  return shared_from_this();
}

void Call::start(Task<> task) {
  spawn(*api_->io, std::move(task), [call = shared_from_this()](const std::exception_ptr& error) {
    if (error) call->fail(error);
  });
}

Device& Call::on(const DeviceMemory& device) {
  waits_for_driver(device.info.index);
  return api_->devices->at(device.info.index);
}

void Call::reply(pb::Reply& reply) {
  if (id_ == 0) return;
  reply.set_id(id_);
  core().journal.flush();  // what a client hears of, the next daemon knows
  client_->connection->send(reply, std::exchange(enclosure, {}));
}

void Call::done() {
  pb::Reply message;
  message.mutable_done();
  reply(message);
}

void Call::number(std::uint64_t value) {
  pb::Reply message;
  message.mutable_number()->set_value(value);
  reply(message);
}

bool Call::accept(const Receipt& receipt) {
  pb::Reply message;
  if (receipt.job != nullptr) {
    message.mutable_job()->set_id(receipt.job->id);
    message.mutable_job()->set_token(receipt.job->token);
    message.mutable_job()->set_devices(receipt.job->devices.bits);
    if (receipt.job->terms.time != forever) message.mutable_job()->set_time_ms(receipt.job->terms.time);
  } else {
    pb::Claim& claim = *message.mutable_claim();
    claim.set_handle(receipt.handle);
    claim.set_device(receipt.device);
    claim.set_size_bytes(receipt.size);
    claim.set_existed(receipt.existed);
  }
  reply(message);
  return !is_gone();
}

void Call::refuse_quietly(const Refusal& refusal) {
  pb::Reply message;
  encode(refusal, *message.mutable_refusal());
  reply(message);
}

void Call::refuse(const Refusal& refusal, Job& job) {
  if (refusal.reason != Reason::cancelled && !is_trial && client_->session->process) {
    const pb::RefusalRecord& record = api_->refusals.add(refusal, *client_->session->process, job);
    note_refusal(job, [&] { return record.SerializeAsString(); }, core().sessions, core().jobs);
    if (job.summary.refusals() <= History::max_refusals_per_job) api_->history->add(record);
    if (!job.first_refusal) job.first_refusal = std::make_unique<Refusal>(refusal);
    api_->wake_watchers(job.id);
  }
  refuse_quietly(refusal);
}

void Call::fail(std::exception_ptr error) {
  enclosure = {};
  try {
    std::rethrow_exception(std::move(error));
  } catch (const std::exception& caught) {
    pb::Reply message = error_reply(caught);
    reply(message);
  }
}

void Call::queued(const QueueReport& report) {
  pb::Reply message;
  pb::Queued& queued = *message.mutable_queued();
  queued.set_place(static_cast<std::uint32_t>(report.place));
  encode(report.obstacle, *queued.mutable_obstacle());
  queued.set_job(report.job);
  queued.set_first(report.first);
  if (report.starts_in != forever) queued.set_starts_in_ms(report.starts_in);
  reply(message);
}

}  // namespace gb
