// NVIDIA's OpenCL can import memory but not export it, so memory to share comes from the CUDA driver,
// which is loaded at run time. This needs no CUDA context.
#pragma once

#include "kernels/nvidia/cuda.hpp"
#include "proto/model/device.hpp"
#include "proto/system/handles.hpp"

namespace gb {

class CudaMemory {
 public:
  // None if there is no such driver, or it cannot export this device's memory.
  static std::optional<cuda::Device> find_device(const DeviceInfo& device);

  // Throws Cause::driver. The size is a multiple of 2 MiB.
  CudaMemory(cuda::Device device, Bytes size);
  CudaMemory(const CudaMemory&) = delete;
  CudaMemory& operator=(const CudaMemory&) = delete;
  ~CudaMemory();

  [[nodiscard]] Fd export_descriptor() const;

 private:
  cuda::Handle handle_ = 0;
};

}  // namespace gb
