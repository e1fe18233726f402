#include "client/kubernetes/claim_jobs.hpp"

#include <map>

#include "client/kubernetes/node_files.hpp"
#include "client/kubernetes/resource_slice.hpp"
#include "client/session/cluster_client.hpp"
#include "kernels/nvidia/libraries.hpp"
#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"

namespace gb::kubernetes {
namespace {

// For a job outside Kubernetes to be parked, or the last pod's memory to come back. The kubelet gives a call
// 45 s, and tries again after a failure.
constexpr Millis wait_for_room = 10'000;

const DeviceInfo& find_device(std::span<const DeviceInfo> devices, const std::string& name) {
  const auto found = std::ranges::find(devices, name, device_name);
  if (found != devices.end()) return *found;
  throw Error(Cause::not_found, "the daemon no longer manages the device " + quote(name));
}

// Two requests of a claim may get the same card.
std::vector<Allotment> allotments_of(const Claim& claim, std::span<const DeviceInfo> devices) {
  std::map<DeviceIndex, Bytes> sums;
  for (const Share& share : claim.shares) {
    Bytes& sum = sums[find_device(devices, share.device).index];
    sum = saturating_add(sum, share.bytes);
  }
  std::vector<Allotment> allotments;
  for (const auto& [device, bytes] : sums) {
    if (bytes != 0) allotments.push_back({.device = device, .floor = bytes, .ceiling = bytes});
  }
  return allotments;
}

// The card's device files and driver libraries come from the CDI spec that NVIDIA's container toolkit writes.
std::vector<std::string> vendor_cdi_ids(const DeviceInfo& device) {
  if (device.vendor_id != nvidia_vendor_id || device.uuid.empty()) return {};
  return {std::string("nvidia.com/gpu=") + (nvml::is_mig_name(device.name) ? "MIG-" : "GPU-") + device.uuid};
}

}  // namespace

// One call at a time for each claim.
class ClaimJobs::ClaimLock {
 public:
  ClaimLock(ClaimJobs& jobs, std::string uid) : jobs_(&jobs), uid_(std::move(uid)) {
    std::unique_lock lock(jobs_->mutex_);
    jobs_->unlocked_.wait(lock, [this] { return jobs_->locked_uids_.insert(uid_).second; });
  }
  ClaimLock(const ClaimLock&) = delete;
  ClaimLock& operator=(const ClaimLock&) = delete;
  ~ClaimLock() {
    const std::scoped_lock lock(jobs_->mutex_);
    jobs_->locked_uids_.erase(uid_);
    jobs_->unlocked_.notify_all();
  }

 private:
  ClaimJobs* jobs_;
  std::string uid_;
};

std::vector<PreparedShare> ClaimJobs::prepare(const ClaimId& id, const std::function<bool()>& is_abandoned) {
  check_claim_id(id);
  const ClaimLock lock(*this, id.uid);
  if (is_abandoned()) throw Error(Cause::failed, "the kubelet has stopped waiting for it");
  const Claim claim = parse_claim(
      api_->get("/apis/resource.k8s.io/v1/namespaces/" + id.claim_namespace + "/resourceclaims/" + id.name),
      id.uid, node_);

  ClusterClient daemon(system_socket);
  std::string job_cdi_id;
  if (std::vector<Allotment> allotments = allotments_of(claim, daemon.devices()); !allotments.empty()) {
    const message::JobOpened job =
        daemon.open({.key = id.uid,
                     .allotments = std::move(allotments),
                     .name = id.claim_namespace + "/" + (claim.pod.empty() ? id.name : claim.pod),
                     .parkable = claim.parkable,
                     .wait = wait_for_room,
                     .labels = ClusterLabels{.pod_namespace = id.claim_namespace, .pod = claim.pod}});
    job_cdi_id = write_claim_files(id.uid, job.token);
  }

  std::vector<PreparedShare> prepared;
  for (const Share& share : claim.shares) {
    prepared.push_back({share, vendor_cdi_ids(find_device(daemon.devices(), share.device))});
    if (share.bytes != 0) prepared.back().cdi_ids.push_back(job_cdi_id);
  }
  return prepared;
}

void ClaimJobs::unprepare(const ClaimId& id) {
  check_claim_id(id);
  const ClaimLock lock(*this, id.uid);
  ClusterClient(system_socket).close({.key = id.uid});
  remove_claim_files(id.uid);
}

}  // namespace gb::kubernetes
