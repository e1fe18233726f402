// Watches the devices for the core. It reads each driver's figures, and takes a device out of service while
// it is lost or its driver hangs: its requests then fail with the reason, and everything else goes on.
#pragma once

#include "daemon/core/core.hpp"
#include "daemon/device/device.hpp"
#include "daemon/monitor/meter.hpp"
#include "daemon/monitor/user_database.hpp"

namespace gb {

class DeviceMonitor {
 public:
  static constexpr Millis interval = 400;

  DeviceMonitor(asio::io_context& io, Core& core, Devices& devices, UserDatabase& names);

  // Opens each context, to learn what one costs. A device that fails or hangs does not keep the others
  // waiting.
  Task<> open_devices();
  // Takes devices out of service and puts them back. Returns those that have just been taken out.
  DeviceSet check_health();

  [[nodiscard]] bool has_meters() const { return !readers_.empty(); }
  // Each device is read on a thread of its own, and one whose last reading is not in yet is left out.
  void start_reading();
  // Waits for new readings if the last are old, as after a rest. A slow driver is not waited for long.
  Task<> catch_up(bool even_if_fresh = false, Millis timeout = 100);

 private:
  struct Reader {
    std::unique_ptr<Meter> meter;
    bool is_lost = false;
    bool is_reading = false;
    Worker thread;
  };

  Task<> open_device(DeviceIndex index);
  Task<> read(DeviceIndex index);
  [[nodiscard]] std::optional<std::string> diagnose(const Device& device) const;

  asio::io_context* io_;
  Core* core_;
  Devices* devices_;
  UserDatabase* names_;
  std::map<DeviceIndex, Reader> readers_;
  Millis last_started_ = steady_now();
  Millis catching_up_until_ = 0;
  std::size_t readings_ = 0;  // in progress
  WaitList all_read_;
};

}  // namespace gb
