#include "daemon/api/handlers.hpp"
#include "daemon/monitor/process.hpp"
#include "daemon/reports/snapshot.hpp"

namespace gb {
namespace {

// A new request gets a case here, and a handler in handlers.hpp unless it is one call.
void route(const CallRef& call, const pb::Request& request) {
  Core& core = call->core();
  pb::Reply reply;
  switch (request.body_case()) {
    case pb::Request::kHello:
      throw Error(Cause::invalid, "a connection says hello only once");
    case pb::Request::kResume:
      return resume(*call, request.resume());
    case pb::Request::kGoodbye:
      return call->defer(say_goodbye(call));
    case pb::Request::kCancel:
      call->client().waits.cancel_all();
      if (const SessionRef& session = call->client().session) core.admission.cancel(*session, call->link);
      return call->done();
    case pb::Request::kRing:
      CreditGrants::ring(*call->holder());
      return call->done();
    case pb::Request::kAvailable:
      return report_available(*call, request.available().device());
    case pb::Request::kSpend:
      call->is_trial = request.spend().trial();
      return core.credit_grants.spend(call->holder(), decode(request.spend().demand()),
                                      request.spend().one_buffer(), call->is_trial, call->keep());
    case pb::Request::kReserve:
      return core.reservations.reserve(call->holder(), decode(request.reserve()), call->keep());
    case pb::Request::kAllocate:
      return call->defer(allocate(call, request.allocate()));
    case pb::Request::kOpen:
      return call->defer(open_buffer(call, request.open()));
    case pb::Request::kRemove:
      return call->defer(remove_buffer(call, request.remove()));
    case pb::Request::kClose:
      return close_handle(call, request.close().handle());
    case pb::Request::kOpenWindow:
      return open_window(*call);
    case pb::Request::kPinWindow:
      return call->defer(pin_window(call, request.pin_window().handle()));
    case pb::Request::kTransfer:
      return call->defer(transfer(call, request.transfer()));
    case pb::Request::kChecksum:
      return call->defer(checksum(call, request.checksum().handle()));
    case pb::Request::kAttach:
      return call->defer(attach(call, request.attach().handle()));
    case pb::Request::kOpenJob:
      return open_job(*call, request.open_job());
    case pb::Request::kWatch:
      return call->defer(watch(call));
    case pb::Request::kSummarize:
      return summarize(*call);
    case pb::Request::kNotice:
      return take_notice(*call, request.notice());
    case pb::Request::kRelease:
      return release(*call, request.release().handle());
    case pb::Request::kReport:
      call->api().report(*reply.mutable_snapshot());
      call->api().changes.note_sent(reply.snapshot(), false);
      return call->reply(reply);
    case pb::Request::kBriefReport:
      return report_briefly(*call, request.brief_report().own());
    case pb::Request::kSubscribe:
      return subscribe(*call, request.subscribe().topic());
    case pb::Request::kNextEvent:
      return await_event(call);
    case pb::Request::kRefusals:
      call->api().refusals.write_to(*reply.mutable_refusals());
      return call->reply(reply);
    case pb::Request::kCancelJobs:
      return cancel_jobs(*call, request.cancel_jobs());
    case pb::Request::kSetLimit:
      return set_limit(*call, request.set_limit());
    case pb::Request::kDrain:
      return drain(*call, request.drain());
    case pb::Request::kAwaitJob:
      return call->defer(await_job(call, request.await_job().handle()));
    case pb::Request::kHistory:
      return call->defer(report_history(call, request.history()));
    case pb::Request::kEstimate:
      return call->defer(estimate(call, request.estimate()));
    case pb::Request::kPark:
      return call->defer(park(call, request.park().handle()));
    case pb::Request::kWake:
      return call->defer(wake(call, request.wake().handle()));
    case pb::Request::kParkReport:
      return take_park_report(*call, request.park_report());
    case pb::Request::kOpenClusterJob:
      return open_cluster_job(*call, request.open_cluster_job());
    case pb::Request::kCloseClusterJob:
      return close_cluster_job(*call, request.close_cluster_job());
    case pb::Request::kOffer:
      return report_offer(*call);
    case pb::Request::BODY_NOT_SET:
      break;
  }
  throw Error(Cause::unsupported, "this daemon (" GPUBUDGET_VERSION ") does not know the request");
}

// Whatever goes wrong with a hello costs the connection. After it, only the one request.
void dispatch(Api& api, const ClientRef& client, const pb::Request& request) {
  const auto call = std::make_shared<Call>(api, client, request.id());
  api.core->set_time(steady_now());
  if (!std::exchange(client->has_greeted, true)) {
    if (!request.has_hello()) throw Error(Cause::invalid, "the first request must be a hello");
    greet(*call, request.hello());
    return;
  }
  api.host->run_after([&] {
    try {
      route(call, request);
    } catch (const std::exception&) {
      call->fail(std::current_exception());
    }
  });
}

}  // namespace

void Client::ask_to_trim(DeviceSet devices, Bytes wanted) {
  pb::Event event;
  event.set_devices(devices.bits);
  event.set_wanted_bytes(wanted);
  if (subscription) subscription->post(std::move(event));
}

void Client::ask_to_stop(Millis grace, const std::string& cancelled_by) {
  pb::Event event;
  event.mutable_stop()->set_grace_ms(grace);
  event.mutable_stop()->set_cancelled_by(cancelled_by);
  if (subscription && subscription->topic() == pb::Subscribe::STOP) subscription->post(std::move(event));
}

void Client::order_parking(const ParkOrder& order) {
  pb::Event event;
  event.mutable_park()->set_step(static_cast<std::uint32_t>(order.step));
  event.mutable_park()->set_host_bytes(order.host_bytes);
  event.mutable_park()->set_only_if_idle(order.only_if_idle);
  event.mutable_park()->set_context_bytes(order.context_bytes);
  event.mutable_park()->set_user_bytes(order.user_bytes);
  if (subscription) subscription->post(std::move(event));
}

std::unique_ptr<ProcessWatch> Client::watch_peer() {
  return gb::watch_peer(*io, connection->socket(), connection->peer().pid);
}

Api::Api(asio::io_context& context, LinuxHost& loop, Core& rules, Devices& managed,
         UserDatabase& user_database, History& records)
    : io(&context), host(&loop), core(&rules), devices(&managed), names(&user_database), history(&records) {
  core->store.on_names_changed = [this] { buffer_names_changed.wake_all(); };
  core->parking.on_change = [this] { job_states_changed.wake_all(); };
  core->on_finished = std::bind_front(&Api::note_end, this);
}

void Api::note_end(const FinishedJob& job) {
  if (job.is_notable) history->add(job);
  if (recent_endings.size() == max_recent_endings) recent_endings.pop_front();
  pb::JobEnded& ended = recent_endings.emplace_back(job.id, pb::JobEnded()).second;
  if (job.exit_code) ended.set_exit_code(*job.exit_code);
  if (job.cancelled_by) ended.set_cancelled_by(*job.cancelled_by);
  wake_watchers(job.id);
}

Task<> Api::watch_job(JobId id, Client& client, std::function<bool()> has_happened) {
  {
    Wait wait(*io, forever, watchers_[id]);
    wait.join(client.waits);
    while (!has_happened() && !wait.is_over()) co_await wait.sleep();
  }
  if (watchers_.at(id).empty()) watchers_.erase(id);
}

void Api::wake_watchers(JobId id) const {
  if (const auto found = watchers_.find(id); found != watchers_.end()) found->second.wake_all();
}

Task<> Api::converse(ConnectionRef connection) {
  const auto client = std::make_shared<Client>(*io, connection);
  const Connection::Handler handler = [&](const pb::Request& request) { dispatch(*this, client, request); };
  clients.insert(client.get());
  co_await connection->serve(handler);
  clients.erase(client.get());
  client->waits.cancel_all();
  client->subscription.reset();  // its waiting call refers back to the client
  if (client->session) core->sessions.detach(client->session, *client);
}

void Api::fail_calls_on(DeviceSet failed) const {
  if (failed.empty()) return;
  for (Client* client : clients) {
    const DeviceSet causes = failed & client->working_on;
    if (causes.empty()) continue;
    client->connection->send(error_reply(devices->at(*causes.begin()).failure()));
    client->connection->close();
  }
}

void Api::report(pb::Snapshot& out) const {
  core->refresh(core->ledger.tree().devices(), steady_now());
  take_snapshot(*core, *devices, out);
}

}  // namespace gb
