// The thread that parks and wakes this process, on the daemon's orders: daemon/core/parking.hpp has the whole
// course. Between orders it tells the daemon how long the process has been idle.
//
// It outlasts any daemon. If it loses one while it is only locked, it unlocks. If it is parked, it stays so
// and tells the next. If a call has waited for as long as the session waits for a daemon, and none has
// answered, it wakes by itself as soon as the driver shows the room.
#pragma once

#include <optional>

#include "client/hooks/cuda/api.hpp"
#include "proto/model/device.hpp"

namespace gb::hooks::cuda {

// For each managed device that the process comes to use. The first starts the thread, or else says why the
// process cannot be parked.
void enable_parking(const Api& api, Device ordinal, const DeviceInfo& device);

// False in a forked child, until it uses a device itself.
bool has_parker();

// For a call that has found the gate closed. Returns when it no longer is.
void wait_to_wake();

// While the process is parked, its device, if it has only one. A question about that needs no driver.
std::optional<Device> only_parked_device();

}  // namespace gb::hooks::cuda
