#include "daemon/core/parkability.hpp"

#include <fmt/format.h>

namespace gb {
namespace {

// Continues "process 123 ...". Null if there is none.
const char* obstacle_in(const Session& holder, const UnmanagedUse& unmanaged) {
  for (const auto& [handle, claim] : holder.claims) {
    if (claim.attachment) return "has a buffer attached";
  }
  if (!holder.claims.empty()) return "holds a buffer or a reservation through the library";
  const ParkObstacle own = holder.credit->page().park_obstacle();
  const bool is_reachable = holder.parker.link != nullptr;
  if (own != ParkObstacle::none || (!is_reachable && has_spent_any(*holder.credit))) return describe(own);
  // Only the driver's figures can show that the memory has really gone.
  for (const DeviceIndex device : holder.credit->devices()) {
    if (unmanaged.on(device) == nullptr) return "uses a device whose driver gives no figures";
  }
  return nullptr;
}

bool has_floor(const Party& party) {
  return std::ranges::any_of(party.accounts, &Account::floor);
}

}  // namespace

bool has_spent_any(const Credit& credit) {
  Bytes spent = 0;
  for (const DeviceIndex device : credit.devices()) spent += credit.spent(device);
  return spent != 0;
}

Millis idle_time_of(const Job& job) {
  Millis least = forever;
  for (const Session* holder : job.holders) {
    if (holder->is_waiting()) return 0;
    if (holder->parker.link != nullptr)
      least = std::min(least, holder->credit->page().idle_time().value_or(0));
  }
  return least != forever ? least : 0;
}

Bytes credit_of(const Job& job, DeviceIndex device) {
  Bytes bytes = 0;
  for (const Session* holder : job.holders) bytes += holder->credit->granted(device);
  return bytes;
}

std::map<DeviceIndex, Bytes> contexts_of(const Job& job, const AccountTree& tree) {
  std::map<DeviceIndex, Bytes> contexts;
  for (const Session* holder : job.holders) {
    if (holder->parker.link == nullptr && holder->parker.step == ParkStep::running) continue;
    for (const DeviceIndex device : tree.devices()) {
      const Bytes seen = holder->process->party->accounts[device].overhead;
      // The driver may not have shown it yet, or its pids may not be ours.
      if (seen != 0 || holder->credit->devices().contains(device))
        contexts[device] += seen != 0 ? seen : tree.capacity(device).context_bytes;
    }
  }
  return contexts;
}

Bytes host_bytes_of(const Job& job, const std::map<DeviceIndex, Bytes>& contexts) {
  Bytes total = 0;
  for (const auto& [device, bytes] : contexts) total += bytes + credit_of(job, device);
  return total;
}

std::string obstacle_to_parking(const Job& job, const UnmanagedUse& unmanaged) {
  for (const Session* holder : job.holders) {
    if (const char* obstacle = obstacle_in(*holder, unmanaged))
      return fmt::format("process {} {}", holder->process->pid(), obstacle);
  }
  if (std::ranges::none_of(job.holders, [](const Session* holder) { return holder->parker.link != nullptr; }))
    return "none of its own processes uses CUDA";
  for (const Job* outer = job.parent.get(); outer != nullptr; outer = outer->parent.get()) {
    if (has_floor(*outer->party)) return fmt::format("it is inside the reservation of job {}", outer->id);
  }
  // The reservation goes with the job, so nothing else may depend on it.
  for (const Charge& reservation : job.reservation.charges) {
    const DeviceIndex device = reservation.device();
    if (reservation.bytes() != 0 && job.party->accounts[device].charged > credit_of(job, device))
      return "its reservation also covers buffers, or jobs inside it";
  }
  return "";
}

std::string exemption_from_parking(const Job& job, Millis now) {
  if (job.terms.parkable == false)
    return job.cluster ? "it is a cluster job, and not parkable" : "it was run with --no-park";
  if (job.park_record && now < job.park_record->failed_until)
    return job.park_record->failure.empty() ? "it has only just been busy" : job.park_record->failure;
  if (job.terms.parkable || job.party->priority == Priority::low) return "";
  if (has_floor(*job.party)) return "it has a reservation, and is neither --parkable nor of low priority";
  for (DeviceIndex device = 0; device < job.party->accounts.size(); ++device) {
    if (job.user->party->accounts[device].floor != 0 && job.party->accounts[device].charged != 0)
      return "its user has a guarantee, and it is neither --parkable nor of low priority";
  }
  return "";
}

bool is_stopped(const Job& job) {
  return std::ranges::any_of(job.holders, [](const Session* holder) {
    return holder->parker.link != nullptr && holder->process->watch->is_stopped();
  });
}

}  // namespace gb
