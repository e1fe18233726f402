// Keeps the ledger told of memory that it did not grant, by reading the drivers' figures now and then.
#pragma once

#include "daemon/device/meter.hpp"
#include "daemon/server/holders.hpp"

namespace gb {

using Devices = std::map<DeviceIndex, Device>;

class Survey {
 public:
  static constexpr Millis interval = 400;

  struct Stranger {
    std::string command;
    std::optional<std::uint32_t> uid;
  };

  struct Findings {
    Unmanaged unmanaged;
    bool pids_match = false;
    std::map<std::uint32_t, Stranger> names;
  };

  Survey(asio::io_context& io, Books& books, Devices& devices, Holders& holders, Users& users);

  [[nodiscard]] bool has_meters() const { return !sites_.empty(); }
  // Each device is read on a thread of its own, and one whose last reading is not in yet is left out.
  void start_refreshing();
  Task<> refresh(DeviceIndex device);
  // For the first clients after a rest, in which readings were few. A slow driver is not waited for.
  Task<> catch_up();
  // The daemon's own context, just opened, shows what anybody's will cost.
  void take_context_cost(DeviceIndex device, Bytes total_before);
  // A holder's context has gone with it, and a waiter need not wait for the next reading to say so.
  void forget(std::uint32_t pid);

  // Null where the driver's figures are not known.
  [[nodiscard]] const Findings* findings(DeviceIndex device) const;
  [[nodiscard]] Bytes context_bytes(DeviceIndex device) const;
  [[nodiscard]] bool is_lost(DeviceIndex device) const;
  [[nodiscard]] Millis busy_for(DeviceIndex device) const;

 private:
  struct Site {
    std::unique_ptr<Meter> meter;
    std::optional<Findings> findings;
    bool pids_match = in_first_pid_namespace();
    Bytes context_bytes = 0;
    bool is_lost = false;
    bool is_being_read = false;
    std::set<std::uint32_t> departed;  // since the reading in progress began
    Worker reader;
  };

  BytesByPid known_bytes(DeviceIndex device);
  void publish(DeviceIndex device, const Unmanaged& unmanaged);
  void release_set_asides(DeviceIndex device, const Reading& reading);

  asio::io_context* io_;
  Books* books_;
  Devices* devices_;
  Holders* holders_;
  Users* users_;
  std::map<DeviceIndex, Site> sites_;
  Clock::time_point last_started_ = Clock::now();
  Clock::time_point catching_up_until_;
  std::size_t refreshing_ = 0;
  WaitList refreshed_;
};

}  // namespace gb
