// Where a buffer's bytes are. A cl_mem cannot leave its process, so a buffer that others may attach is
// backed by something that can. All of this belongs to the device's worker.
#pragma once

#include "daemon/device/cuda_memory.hpp"
#include "daemon/device/device_memory.hpp"
#include "daemon/supervisor/supervisor.hpp"
#include "kernels/opencl/kernels.hpp"

namespace gb {

struct Backing : Storage {
  std::optional<CudaMemory> allocation;
  bool is_inherited = false;
  Fd descriptor;
  Mapping mapping;
  cl::Memory memory;
  Supervisor::StoreEntry store_entry;

  // What an earlier daemon stored is mapped or imported only when it is first used. If the driver fails
  // then, that request fails, and the contents are still there for the next.
  std::span<std::byte> on_host();
  cl_mem on_device(const cl::Context& context);

  void allocate(const cl::Context& context, std::optional<cuda::Device> cuda_device);
  // Makes a range really be there, and zero.
  void commit(const cl::Kernels& kernels, Bytes begin, Bytes end) const;
};

}  // namespace gb
