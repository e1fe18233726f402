// A device that is lost, or whose driver hangs, is out of service: its requests fail with the reason, and
// everything else goes on. What is charged on it stays charged.
#pragma once

#include "daemon/server/service.hpp"

namespace gb {

// Opens each context, to learn what one costs. A device that fails or hangs does not keep the others waiting.
Task<> open_devices(Service& service);

// Takes devices out of service and puts them back. Returns those that have just been taken out.
DeviceSet examine_devices(Service& service);

}  // namespace gb
