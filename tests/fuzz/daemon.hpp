// The daemon's real Service inside the fuzzer, on a CPU and a GPU of 64 KiB each that driver.cpp plays.
// Nothing runs unless it is asked to, and no timer is waited for.
#pragma once

#include "daemon/server/service.hpp"

namespace gb::fuzz {

constexpr Bytes device_bytes = 64 * kib;

std::vector<DeviceInfo> two_devices();
// The whole of each device, and bounds low enough to be reached.
Policy generous_policy();

class Daemon {
 public:
  Daemon(const Policy& policy, journal::Records records);

  // Everything that is ready.
  void poll();
  // Also what the other threads have been given, and what follows from it.
  void catch_up();
  // Requires that every task ends and every charge is refunded. Returns what the next daemon would find.
  journal::Records stop();

  asio::io_context io{1};
  Supervisor supervisor;
  Service service;

 private:
  void finish(Task<> task);
};

}  // namespace gb::fuzz
