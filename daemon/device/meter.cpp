#include "daemon/device/meter.hpp"

namespace gb {

std::unique_ptr<Meter> open_meter(const DeviceInfo& device) {
  if (device.type == DeviceType::cpu) return nullptr;
  std::unique_ptr<Meter> meter = open_nvml_meter(device);
  return meter ? std::move(meter) : open_drm_meter(device);
}

Unmanaged subtract(const Reading& reading, const BytesByPid& known, bool pids_match) {
  const BytesByPid none;
  const BytesByPid& seen = pids_match ? reading.processes : none;
  Unmanaged unmanaged;
  Bytes rest = reading.total;
  for (const auto& [pid, bytes] : seen) {
    const auto ours = known.find(pid);
    unmanaged.processes[pid] = saturating_sub(bytes, ours != known.end() ? ours->second : 0);
    rest = saturating_sub(rest, bytes);
  }
  for (const auto& [pid, bytes] : known) {
    if (seen.contains(pid) || bytes == 0) continue;
    rest = saturating_sub(rest, bytes);
    unmanaged.is_lower_bound = true;
  }
  unmanaged.is_lower_bound = unmanaged.is_lower_bound || !pids_match;
  if (rest != 0) unmanaged.processes[0] += rest;
  for (const auto& [pid, bytes] : unmanaged.processes) unmanaged.total += bytes;
  return unmanaged;
}

}  // namespace gb
