#include "daemon/device/backing.hpp"

#include <fcntl.h>

#include "kernels/opencl/import.hpp"

namespace gb {

void Backing::allocate(const cl::Context& context, std::optional<cuda::Device> cuda_device) {
  if (medium == Medium::host_memory) {
    descriptor = make_sealed_memory("gpubudget-buffer", size);
  } else if (medium == Medium::exported && cuda_device) {
    descriptor = allocation.emplace(*cuda_device, size).export_descriptor();
  }
  if (!descriptor) memory = context.allocate(size);
  on_device(context);
}

std::span<std::byte> Backing::on_host() {
  if (mapping.bytes().empty()) mapping = Mapping::shared(descriptor, size);
  if (medium == Medium::spilled) descriptor = {};  // nobody attaches it there
  return mapping.bytes();
}

cl_mem Backing::on_device(const cl::Context& context) {
  if (!memory) {
    memory.reset(medium == Medium::exported ? cl::import_allocation(context.queue(), descriptor, size)
                                            : cl::import_host_memory(context.queue(), on_host()));
  }
  return memory.get();
}

void Backing::commit(const cl::Kernels& kernels, Bytes begin, Bytes end) const {
  if (medium != Medium::host_memory) return kernels.fill(memory.get(), begin, end, 0);
  // Unlike a fill, this fails with an error when the host has no memory, and not with SIGBUS.
  if (TEMP_FAILURE_RETRY(
          fallocate(descriptor.get(), 0, static_cast<off_t>(begin), static_cast<off_t>(end - begin))) != 0) {
    throw_errno("the driver failed: cannot commit host memory", Cause::driver);
  }
}

}  // namespace gb
