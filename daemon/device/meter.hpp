// What the driver says is in use on a device, and how much of that the ledger does not know about.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "proto/model/device.hpp"

namespace gb {

using BytesByPid = std::map<std::uint32_t, Bytes>;

struct Reading {
  Bytes total = 0;
  BytesByPid processes;    // those that the driver shows us
  bool host_pids = false;  // the pids are those of the first PID namespace, whichever we are in
};

// For one thread at a time; a read may block.
class Meter {
 public:
  Meter() = default;
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  virtual ~Meter() = default;

  virtual std::optional<Reading> read() = 0;
  // Whether that is why the last read gave nothing.
  [[nodiscard]] virtual bool is_lost() const { return false; }
};

// Each gives null where it knows nothing of the device.
std::unique_ptr<Meter> open_meter(const DeviceInfo& device);
std::unique_ptr<Meter> open_nvml_meter(const DeviceInfo& device);
std::unique_ptr<Meter> open_drm_meter(const DeviceInfo& device, const std::string& root = "");

struct Unmanaged {
  Bytes total = 0;
  BytesByPid processes;  // pid 0 is for what belongs to no process that we can see
  bool is_lower_bound = false;
};

// Subtracts process by process: in the totals, one program's untouched buffers would hide a stranger's
// real ones. `known` is what the ledger says that each process has allocated from the driver.
Unmanaged subtract(const Reading& reading, const BytesByPid& known, bool pids_match);

}  // namespace gb
