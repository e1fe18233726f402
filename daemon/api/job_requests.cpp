// Requests that open and follow jobs.
#include "daemon/api/handlers.hpp"
#include "daemon/device/choice.hpp"
#include "daemon/reports/snapshot.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/encode.hpp"

namespace gb {
namespace {

// Leaves out a name that is listed already, or for which the list has no room.
void add_name(std::string& list, const std::string& name) {
  constexpr std::size_t max_list_bytes = 256;
  if ((", " + list + ", ").find(", " + name + ", ") == std::string::npos &&
      list.size() + name.size() < max_list_bytes)
    list += list.empty() ? name : ", " + name;
}

}  // namespace

std::string label(std::string_view text, std::size_t max_bytes) {
  return printable(text.substr(0, max_bytes));
}

void open_job(Call& call, const pb::OpenJob& request) {
  if (call.session()->credit) throw Error(Cause::invalid, "only a launcher opens a job");
  JobTerms terms{.command = label(request.command()),
                 .wait = request.wait_ms(),
                 .tally = request.tally(),
                 .name = label(request.name(), max_label_bytes),
                 .time = request.time_ms(),
                 .command_hash = request.command_hash(),
                 .has_keeper = request.has_keeper()};
  if (request.has_priority()) {
    terms.priority = to_priority(request.priority());
    // A launcher that asks again after a restart had its leave when it first asked.
    if (!call.session()->predates_daemon())
      call.core().steering.check_priority(call.actor(), *terms.priority);
  }
  if (request.has_parkable()) {
    terms.parkable = request.parkable();
    if (!request.parkable() && !call.session()->predates_daemon())
      call.core().steering.check_no_park(call.actor());
  }
  if (request.has_limit()) terms.limit = decode(request.limit());
  std::optional<Wanted> reserve =
      request.has_reserve() ? std::optional(decode(request.reserve())) : std::nullopt;
  if (reserve) reserve->wants_notice = request.announce();
  if (reserve && !reserve->on_each && !reserve->devices.empty())
    reserve->devices = devices_for_job(*call.api().devices, reserve->devices);
  Reservations& reservations = call.core().reservations;
  if (request.token().empty())
    return reservations.open_job(call.session(), call.peer(), std::move(terms), reserve, call.keep());
  reservations.reopen_job(call.session(), call.peer(), std::move(terms), reserve, label(request.token()),
                          call);
}

Task<> watch(CallRef call) {
  const JobRef job = call->core().jobs.find(call->job().id);
  const std::function<bool()> was_refused = [&] { return job->first_refusal != nullptr; };
  co_await call->api().watch_job(job->id, call->client(), was_refused);
  job->first_refusal ? call->refuse_quietly(*job->first_refusal) : call->done();
}

void summarize(Call& call) {
  Core& core = call.core();
  const JobRef job = core.jobs.find(call.job().id);
  core.sessions.reap([&](const Session& session) { return session.holds_within(*job); });
  for (const auto& [id, session] : core.sessions.all()) {
    if (!session->holds_within(*job)) continue;
    for (const DeviceIndex device : session->credit->devices()) session->credit->read(device);
  }
  pb::Reply reply;
  summarize_job(core.ledger.tree(), *job, *reply.mutable_summary());
  call.reply(reply);
}

void take_notice(Call& call, const pb::Notice& notice) {
  if (notice.has_exit_code()) {
    if (call.session()->credit) throw Error(Cause::invalid, "only a launcher knows how a job has ended");
    call.job().course.set_exit_code(notice.exit_code() & 0xffU);
    call.core().jobs.save(call.job());
  }
  for (Job* job : call.job().lineage()) {
    if (notice.driver_failed()) job->summary.set_driver_failures(job->summary.driver_failures() + 1);
    if (!notice.unmanaged_device().empty())
      add_name(*job->summary.mutable_unmanaged_device(), label(notice.unmanaged_device()));
  }
  call.done();
}

}  // namespace gb
