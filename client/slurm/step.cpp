#include "client/slurm/step.hpp"

#include <unistd.h>

#include "client/session/cluster_client.hpp"
#include "client/slurm/allocation.hpp"
#include "client/slurm/job_cgroup.hpp"
#include "proto/system/cgroups.hpp"

namespace gb::slurm {
namespace {

// The job's token, or nothing if no earlier step has it open.
std::optional<std::string> join_if_open(ClusterClient& daemon, const message::OpenClusterJob& request) try {
  return daemon.open(request).token;
} catch (const Error& error) {
  if (error.cause() != Cause::not_found) throw;
  return std::nullopt;
}

// The cgroup also holds processes that no slurmstepd has as descendants, such as orphans and adopted logins.
// Returns a warning if it cannot be added, since the step's own processes are covered without it.
std::string add_job_cgroup(ClusterClient& daemon, const std::string& key, std::uint32_t job) try {
  const std::string cgroup = job_cgroup(cgroups_of(getpid()), job);
  if (!cgroup.empty()) daemon.open({.key = key, .cgroup = cgroup});
  return "";
} catch (const Error& error) {
  return std::string("the job's processes are known by their ancestry alone: ") + error.what();
}

}  // namespace

std::optional<Membership> join_cluster_job(const Step& step) {
  const std::string id = std::to_string(step.job);
  message::OpenClusterJob request{
      .key = "slurm/" + id, .root_pid = static_cast<std::uint32_t>(getpid()), .parkable = step.parkable};

  // The daemon is asked first, to spare the controller a request for each step on each node.
  std::optional<ClusterClient> daemon;
  std::optional<std::string> token;
  try {
    token = join_if_open(daemon.emplace(""), request);
  } catch (const Error&) {
    if (load_allocation(step.job).shares.empty()) return std::nullopt;
    throw;
  }
  const Allocation allocation = token ? Allocation() : load_allocation(step.job);
  if (!token && allocation.shares.empty()) return std::nullopt;

  std::vector<Card> cards = slurm_cards(daemon->devices(), daemon->offer());
  if (!token) {
    check_card_count(load_gpu_count(), cards);
    request.allotments = allotments_for(allocation.shares, cards);
    request.name = "slurm-" + id + " " + allocation.job_name;
    request.owner = step.uid;
    request.wait = step.wait;
    request.labels = {.slurm_job = id};
    token = daemon->open(request).token;
  }
  return Membership{*token, std::move(cards), add_job_cgroup(*daemon, request.key, step.job)};
}

}  // namespace gb::slurm
