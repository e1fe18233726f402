#include "daemon/server/call.hpp"

#include <fmt/format.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {

void Call::check_wanted() const {
  const SessionRef& session = connection_->state().session;
  if (!connection_->is_open() || (session && !session->process))
    throw Error(Cause::invalid, "the session has ended");
}

Session& Call::session() const {
  check_wanted();
  if (!connection_->state().session) throw Error(Cause::invalid, "an observer can only ask for reports");
  return *connection_->state().session;
}

Session& Call::holder() const {
  if (!session().credit) throw Error(Cause::invalid, "a launcher cannot hold memory");
  if (session().is_adrift()) throw Error(Cause::invalid, "the session must be resumed first");
  return session();
}

Job& Call::job() const {
  if (!process().job) throw Error(Cause::invalid, "this session is in no job");
  return *process().job;
}

Claim& Call::claim(std::uint64_t handle) const {
  const auto found = holder().claims.find(handle);
  if (found == holder().claims.end()) {
    throw Error(Cause::not_found,
                fmt::format("handle {} is not this session's, or was already closed", handle));
  }
  return found->second;
}

std::uint64_t Call::add_claim(Claim claim) const {
  Session& session = holder();
  session.add_claim(session.next_handle, std::move(claim));
  return session.next_handle++;
}

std::uint64_t Call::grant_claim(Claim claim) const {
  const std::uint64_t handle = add_claim(std::move(claim));
  service_->journal.commit_or([&] { holder().claims.erase(handle); });
  return handle;
}

Device& Call::on(Device& device) const {
  connection_->state().working_on.insert(device.info().index);
  return device;
}

void Call::reply(pb::Reply& reply, Enclosure enclosure) const {
  if (id_ == 0) return;
  reply.set_id(id_);
  if (!service_->journal.fault()) service_->journal.try_commit();  // rewriting is for grants and rounds
  connection_->send(reply, std::move(enclosure));
  if (was_cut_off() && reply.has_claim()) connection_->state().session->claims.erase(reply.claim().handle());
}

void Call::done() const {
  pb::Reply message;
  message.mutable_done();
  reply(message);
}

void Call::number(std::uint64_t value, Enclosure enclosure) const {
  pb::Reply message;
  message.mutable_number()->set_value(value);
  reply(message, std::move(enclosure));
}

void check_not_empty(const Ask& ask) {
  if (std::ranges::any_of(ask.options, [](const Option& option) { return option.size == 0; })) {
    throw Error(Cause::invalid, "the size must be at least 1 byte");
  }
}

pb::Reply error_reply(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  pb::Reply message;
  message.mutable_error()->set_cause(
      static_cast<std::uint32_t>(ours != nullptr ? ours->cause() : Cause::failed));
  message.mutable_error()->set_message(printable_lines(error.what()));
  return message;
}

void Call::fail(const std::exception_ptr& error) const {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    pb::Reply message = error_reply(caught);
    reply(message);
  }
}

void Call::refuse_quietly(const Refusal& refusal) const {
  pb::Reply message;
  encode(refusal, *message.mutable_refusal());
  reply(message);
}

void Call::refuse(const Refusal& refusal, Job& job) const {
  if (refusal.reason != Reason::cancelled) {
    const pb::RefusalRecord& record = service_->refusals.add(refusal, process(), job);
    for (Job* affected : job.lineage()) {
      pb::Summary& summary = affected->summary;
      summary.set_refusals(summary.refusals() + 1);
      if (summary.has_first_refusal()) continue;
      *summary.mutable_first_refusal() = record;
      if (affected->terms.tally)
        service_->holders.live_allocations(*affected).write_to(*summary.mutable_live_at_refusal());
      service_->jobs.write_down(*affected);
    }
    if (!job.first_refusal) job.first_refusal = std::make_unique<Refusal>(refusal);
    job.refused.wake_all();
  }
  refuse_quietly(refusal);
}

void Call::defer(Task<> task) const {
  std::size_t& in_flight = connection_->state().calls_in_flight;
  if (in_flight == max_calls_in_flight) {
    throw Error(Cause::exhausted,
                fmt::format("a connection may have {} requests in progress", max_calls_in_flight));
  }
  ++in_flight;
  spawn(*service_->io, std::move(task), [call = *this](const std::exception_ptr& error) {
    Connection::State& state = call.connection_->state();
    if (--state.calls_in_flight == 0) state.working_on = state.waiting_for = {};
    if (error) call.fail(error);
  });
}

Ask Call::ask(const pb::Demand& demand, const Job& job, PartyRef party, Purpose purpose) const {
  const DeviceSet managed = service_->ledger.books().devices();
  const DeviceSet allowed = job.devices.empty() ? managed : job.devices;
  const DeviceSet asked{demand.devices()};
  for (const DeviceIndex device : asked) {
    if (!managed.contains(device))
      throw Error(Cause::invalid, fmt::format("the daemon does not manage device {}", device));
    if (!allowed.contains(device))
      throw Error(Cause::denied, fmt::format("device {} was not given to this job", device));
  }
  Ask ask{.party = std::move(party), .purpose = purpose, .on_each = demand.on_each()};
  const DeviceSet wanted = asked.empty() ? allowed : asked;
  for (const DeviceIndex device : wanted) {
    if (const Device& state = service_->devices.at(device); state.fault()) {
      if (demand.on_each()) throw state.failure();
      continue;
    }
    const Bytes size = decode(demand.size()).of(service_->policy.devices.at(device).budget);
    // A party that has a floor there has had its context set aside already.
    const bool brings_context =
        purpose == Purpose::reservation && size != 0 && ask.party->accounts[device].floor == 0;
    ask.options.push_back({device, size, brings_context ? service_->survey.context_bytes(device) : 0});
  }
  if (ask.options.empty()) throw service_->devices.at(*wanted.begin()).failure();
  return ask;
}

Task<Verdict<Grant>> Call::obtain(const Ask& ask, const pb::Demand& demand) const {
  Wait wait(*service_->io, demand.wait_ms());
  co_return co_await obtain(ask, demand, wait, nullptr);
}

Task<Verdict<Grant>> Call::obtain(const Ask& ask, const pb::Demand& demand, Wait& wait,
                                  std::function<bool()> is_moot) const {
  wait.join(connection_->state().waits);
  Admission::Patience patience{&wait, session().process, std::move(is_moot)};
  if (demand.progress()) {
    patience.progress = [this](std::size_t place, const Refusal& obstacle) {
      pb::Reply message;
      message.mutable_queued()->set_place(static_cast<std::uint32_t>(place));
      encode(obstacle, *message.mutable_queued()->mutable_obstacle());
      reply(message);
    };
  }
  DeviceSet& devices = ask.on_each ? connection_->state().working_on : connection_->state().waiting_for;
  devices = devices | ask.devices();
  co_return co_await service_->admission.obtain(ask, patience);
}

}  // namespace gb
