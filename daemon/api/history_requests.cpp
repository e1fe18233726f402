// Requests about jobs that have ended, or will.
#include "daemon/api/handlers.hpp"

namespace gb {

Task<> await_job(CallRef call, JobId id) {
  Api& api = call->api();
  const std::function<bool()> has_ended = [&] { return !api.core->jobs.find(id); };
  co_await api.watch_job(id, call->client(), has_ended);
  if (call->is_gone() || !has_ended()) throw Error(Cause::failed, "the wait was called off");

  std::optional<pb::JobEnded> ended;
  for (const auto& [job, how] : api.recent_endings) {
    if (job == id) ended = how;
  }
  const std::function<void(const HistoryDatabase&)> look_up = [&](const HistoryDatabase& database) {
    ended = database.ending_of(id);
  };
  if (!ended && api.history->is_kept()) co_await api.history->ask(look_up);
  if (!ended) throw Error(Cause::not_found, "there is no job " + std::to_string(id));
  pb::Reply reply;
  *reply.mutable_ended() = *ended;
  call->reply(reply);
}

Task<> report_history(CallRef call, pb::HistoryQuery query) {
  if (!pb::HistoryQuery::By_IsValid(query.by()))
    throw Error(Cause::unsupported,
                "this daemon (" GPUBUDGET_VERSION ") cannot add the history up in that way");
  pb::Reply reply;
  const std::function<void(const HistoryDatabase&)> look_up = [&](const HistoryDatabase& database) {
    *reply.mutable_history() = database.query(query);
  };
  const std::string warning = co_await call->api().history->ask(look_up);
  reply.mutable_history()->set_warning(warning);
  call->reply(reply);
}

Task<> estimate(CallRef call, pb::EarlierJobs like) {
  const std::uint32_t uid = call->peer().uid;
  like.set_name(label(like.name(), max_label_bytes));
  pb::Reply reply;
  pb::Estimate& estimate = *reply.mutable_estimate();
  const std::function<void(const HistoryDatabase&)> look_up = [&](const HistoryDatabase& database) {
    estimate = database.estimate(uid, like);
  };
  co_await call->api().history->ask(look_up);

  // A tenth on top of the peak, as far as that does not turn it into a size that can never fit.
  const AccountTree& tree = call->core().ledger.tree();
  const UserRef user = call->core().users.get(uid);
  Bytes most = 0;
  for (const DeviceIndex device : tree.devices()) {
    const Capacity& capacity = tree.capacity(device);
    most = std::max(most,
                    std::min({tree.ceiling(*user->party, device), user->party->accounts[device].max_reserve,
                              saturating_sub(capacity.usable, capacity.permanent + capacity.context_bytes)}));
  }
  const Bytes peak = estimate.peak_bytes();
  estimate.set_size_bytes(std::max(peak, std::min(most, round_up(peak + peak / 10, 2 * mib))));
  call->reply(reply);
}

}  // namespace gb
