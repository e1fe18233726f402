// Where a buffer's bytes are. A cl_mem cannot leave its process, so a buffer that others may attach is
// backed by something that can. All of this belongs to the device's worker.
#pragma once

#include "daemon/device/cuda_memory.hpp"
#include "daemon/supervisor/supervisor.hpp"
#include "kernels/opencl/kernels.hpp"

namespace gb {

enum class Medium : std::uint8_t {
  plain,
  host_memory,  // a sealed memfd, for a CPU device
  exported,     // an NVIDIA allocation with a descriptor
  spilled,      // ordinary host memory, which the device cannot reach
};

struct Backing {
  Medium medium = Medium::plain;
  Bytes size = 0;  // for an exported allocation, a whole number of granules
  std::optional<CudaMemory> allocation;
  bool is_inherited = false;
  Fd descriptor;
  Mapping mapping;
  cl::Memory memory;
  Supervisor::Deposit deposit;

  void allocate(const cl::Context& context, std::optional<cuda::Device> cuda_device);
  // Gives the context the memory that `descriptor` stands for.
  void import(const cl::Context& context);
  // Makes a range really be there, and zero.
  void commit(const cl::Kernels& kernels, Bytes begin, Bytes end) const;
};

}  // namespace gb
