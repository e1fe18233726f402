// The machine's OpenCL devices in the order that gives them their indexes: GPUs first, whichever
// platform the loader lists first.
#pragma once

#include <vector>

#include "kernels/opencl/identity.hpp"

namespace gb::cl {

struct Discovery {
  std::vector<cl_device_id> ids;  // both by index
  std::vector<DeviceInfo> devices;
};

// Throws Cause::driver, with the remedy, if there is no driver or no device.
Discovery discover();

}  // namespace gb::cl
