#include "kernels/opencl/discovery.hpp"

#include <algorithm>

#include "proto/model/error.hpp"

namespace gb::cl {

Discovery discover() {
  const auto platforms = query_ids<cl_platform_id>(clGetPlatformIDs);
  if (platforms.empty()) {
    throw Error(
        Cause::driver,
        "no OpenCL driver is installed: install your GPU's (nvidia-opencl-icd, mesa-opencl-icd, "
        "intel-opencl-icd) or pocl-opencl-icd for the CPU, and see that /etc/OpenCL/vendors lists it");
  }
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : platforms) {
    std::ranges::move(devices_of({clGetPlatformInfo, clGetDeviceIDs, clGetDeviceInfo}, platform),
                      std::back_inserter(found));
  }
  if (found.empty()) {
    throw Error(Cause::driver,
                "the OpenCL drivers offer no device: see that the kernel's driver is loaded, and that this "
                "user may open /dev/nvidia* or /dev/dri/* (the groups video and render)");
  }
  Discovery discovery;
  for (const DeviceType type : {DeviceType::gpu, DeviceType::accelerator, DeviceType::cpu}) {
    for (FoundDevice& device : found) {
      if (device.info.type != type) continue;
      device.info.index = static_cast<DeviceIndex>(discovery.ids.size());
      discovery.ids.push_back(device.id);
      discovery.devices.push_back(device.info);
    }
  }
  return discovery;
}

}  // namespace gb::cl
