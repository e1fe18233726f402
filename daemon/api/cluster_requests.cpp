// Requests by which a cluster's scheduler, or an admin, opens and closes jobs from outside.
#include <fmt/format.h>

#include "daemon/api/handlers.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr std::size_t max_key_bytes = 4096;  // it may be a cgroup's path

// A key is never cut short, since two would then be one.
std::string checked_key(const std::string& key) {
  if (key.size() <= max_key_bytes) return printable(key);
  throw Error(Cause::invalid, fmt::format("a cluster job's key may have {} bytes, and this has {}",
                                          max_key_bytes, key.size()));
}

Task<> open_again(CallRef call, ClusterOpening opening) {
  call->core().cluster_jobs.open(call->session(), opening, call->keep());
  co_return;
}

}  // namespace

void open_cluster_job(Call& call, const pb::OpenClusterJob& request) {
  if (!call.actor().is_admin) throw Error(Cause::denied, "only an admin may open a cluster job");
  if (call.session()->credit) throw Error(Cause::invalid, "only a launcher opens a job");
  const auto text = [](const std::string& given) { return label(given, max_label_bytes); };
  const pb::ClusterLabels& labels = request.labels();
  ClusterOpening opening{
      .key = checked_key(request.key()),
      .cgroup = request.cgroup(),
      .root = request.root_pid(),
      .name = text(request.name().empty() ? request.key() : request.name()),
      .owner = request.has_owner() ? request.owner() : cluster_uid,
      .parkable = request.parkable(),
      .wait = request.wait_ms(),
      .labels = {text(labels.pod_namespace()), text(labels.pod()), text(labels.slurm_job())}};
  for (const pb::OpenClusterJob::Allotment& each : request.allotments())
    opening.allotments.push_back({each.device(), each.floor_bytes(), each.ceiling_bytes()});
  if (request.has_owner()) call.api().names->ask_for_name(request.owner());
  call.ask_again = [opening](CallRef again) { return open_again(std::move(again), opening); };
  call.core().cluster_jobs.open(call.session(), opening, call.keep());
}

void close_cluster_job(Call& call, const pb::CloseClusterJob& request) {
  Core& core = call.core();
  const Actor actor = call.actor();
  if (!actor.is_admin) throw Error(Cause::denied, "only an admin may close a cluster job");
  if (const JobRef job = request.job() != 0 ? core.steering.job_for(actor, request.job(), "close")
                                            : core.cluster_jobs.find(checked_key(request.key()))) {
    if (!job->cluster)
      throw Error(Cause::invalid,
                  fmt::format("job {} is not a cluster job; `gpubudget cancel` ends it", job->id));
    core.cluster_jobs.close(job);
    core.steering.log(actor, fmt::format("closed: job={} name={}", job->id, quote(job->name())));
  }
  // Otherwise the next daemon would bring the job back, and nobody would close it again.
  core.journal.commit();
  call.done();
}

void report_offer(Call& call) {
  const AccountTree& tree = call.core().ledger.tree();
  pb::Reply reply;
  for (const DeviceIndex device : tree.devices()) {
    pb::Offer::Device& offered = *reply.mutable_offer()->add_devices();
    offered.set_index(device);
    offered.set_bytes(call.core().cluster_jobs.offer(device));
    offered.set_withdrawn(tree.capacity(device).is_offline || tree.capacity(device).drain_reason);
  }
  call.reply(reply);
}

}  // namespace gb
