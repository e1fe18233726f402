#include "daemon/server/requests.hpp"

#include "daemon/server/snapshot.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

// An older daemon ignores a new field in silence, so a client looks here before it relies on one.
constexpr std::array capabilities{"attach", "buffers", "credit", "jobs", "resume", "spill", "wait"};

void greet(const Call& call, const pb::Hello& hello) {
  Service& service = call.service();
  Connection& connection = call.connection();
  const std::optional<std::uint32_t> gid = service.policy.allowed_gid;
  if (gid && !connection.peer().is_in(*gid) && !connection.peer().is_admin()) {
    throw Error(Cause::denied,
                "the daemon serves only members of group " + quote(service.policy.settings.allow_group));
  }
  pb::Reply reply;
  pb::Welcome& welcome = *reply.mutable_welcome();
  for (const char* capability : capabilities) welcome.add_capabilities(capability);
  for (const auto& [index, device] : service.devices) encode(device.info(), *welcome.add_devices());

  Enclosure page;
  if (hello.role() != pb::Hello::OBSERVER) {
    service.holders.greet(connection, hello);
    const Session& session = call.session();
    if (session.credit && hello.session() == 0) {
      page.lease = service.users.lease(connection.user(), {Resource::descriptors});
      page.descriptor = session.credit->lend();
    }
    welcome.set_session(session.id);
    welcome.set_adrift(session.is_adrift());
    welcome.set_warning(session.process->warning);
    if (const JobRef& job = session.process->job) {
      welcome.set_job_devices(job->devices.bits);
      welcome.set_wait_ms(job->terms.wait);
      welcome.set_tally(job->terms.tally);
      for (Job* reached : job->lineage()) {
        if (reached->summary.governed() || !session.credit) continue;
        reached->summary.set_governed(true);
        service.jobs.write_down(*reached);
      }
    }
  }
  connection.state().greeted = true;
  call.reply(reply, std::move(page));
  if (const SessionRef& session = connection.state().session;
      session && hello.session() == 0 && !call.was_cut_off())
    session->standing = Standing::settled;
}

// The reply waits until the driver has the session's buffers back.
Task<> say_goodbye(Call call) {
  Service& service = call.service();
  const std::size_t buffers_before = service.store.buffers().size();
  (void)call.session();
  service.holders.end(call.connection().state().session, &call.connection());
  if (service.store.buffers().size() != buffers_before) {
    for (auto& [index, device] : service.devices) co_await call.on(device).drain();
  }
  call.done();
}

void route(const Call& call, const pb::Request& request) {
  pb::Reply reply;
  switch (request.body_case()) {
    case pb::Request::kHello:
      throw Error(Cause::invalid, "a connection says hello only once");
    case pb::Request::kGoodbye:
      return call.defer(say_goodbye(call));
    case pb::Request::kCancel:
      call.connection().state().waits.cancel_all();
      return call.done();
    case pb::Request::kRing:
      return ring(call);
    case pb::Request::kAvailable:
      return report_available(call, request.available());
    case pb::Request::kSpend:
      return spend(call, request.spend());
    case pb::Request::kResume:
      return resume(call, request.resume());
    case pb::Request::kReserve:
      return reserve(call, request.reserve());
    case pb::Request::kAllocate:
      return call.defer(allocate(call, request.allocate()));
    case pb::Request::kOpen:
      return call.defer(open_buffer(call, request.open()));
    case pb::Request::kRemove:
      return call.defer(remove_buffer(call, request.remove()));
    case pb::Request::kClose:
      return close_handle(call, request.close().handle());
    case pb::Request::kOpenWindow:
      return open_window(call);
    case pb::Request::kPinWindow:
      return call.defer(pin_window(call, request.pin_window().handle()));
    case pb::Request::kTransfer:
      return call.defer(transfer(call, request.transfer()));
    case pb::Request::kChecksum:
      return call.defer(checksum(call, request.checksum().handle()));
    case pb::Request::kAttach:
      return call.defer(attach(call, request.attach().handle()));
    case pb::Request::kOpenJob:
      return call.defer(open_job(call, request.open_job()));
    case pb::Request::kWatch:
      return call.defer(watch(call));
    case pb::Request::kSummarize:
      return summarize(call);
    case pb::Request::kNotice:
      return take_notice(call, request.notice());
    case pb::Request::kRelease:
      return release(call, request.release().handle());
    case pb::Request::kReport:
      take_snapshot(call.service(), *reply.mutable_snapshot());
      return call.reply(reply);
    case pb::Request::kRefusals:
      call.service().refusals.write_to(*reply.mutable_refusals());
      return call.reply(reply);
    case pb::Request::BODY_NOT_SET:
      break;
  }
  throw Error(Cause::unsupported, "this daemon (" GPUBUDGET_VERSION ") does not know the request");
}

}  // namespace

void dispatch(Service& service, Connection& connection, const pb::Request& request) {
  const Call call(service, connection, request.id());
  if (!connection.state().greeted) {
    if (!request.has_hello()) throw Error(Cause::invalid, "the first request must be a hello");
    return greet(call, request.hello());
  }
  try {
    route(call, request);
  } catch (const std::exception&) {
    call.fail(std::current_exception());
  }
}

}  // namespace gb
