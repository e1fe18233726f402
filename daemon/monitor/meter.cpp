#include "daemon/monitor/meter.hpp"

namespace gb {

std::unique_ptr<Meter> open_meter(const DeviceInfo& device) {
  if (device.type == DeviceType::cpu) return nullptr;
  std::unique_ptr<Meter> meter = open_nvml_meter(device);
  return meter ? std::move(meter) : open_drm_meter(device);
}

}  // namespace gb
