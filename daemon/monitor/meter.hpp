// Reads a driver's figures for a device.
#pragma once

#include <memory>

#include "daemon/core/reading.hpp"

namespace gb {

// For one thread at a time; a read may block.
class Meter {
 public:
  virtual ~Meter() = default;

  virtual std::optional<Reading> read() = 0;
  // Whether that is why the last read gave nothing.
  [[nodiscard]] virtual bool is_lost() const { return false; }
};

// Each gives null where it knows nothing of the device.
std::unique_ptr<Meter> open_nvml_meter(const DeviceInfo& device);
std::unique_ptr<Meter> open_drm_meter(const DeviceInfo& device, const std::string& root = "");

}  // namespace gb
