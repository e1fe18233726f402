#include "daemon/device/cuda_memory.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include "kernels/opencl/identity.hpp"
#include "proto/model/error.hpp"

namespace gb {
namespace {

constexpr int exports_descriptors = 103;  // a device attribute
constexpr int pinned_allocation = 1;

template <class... Arguments>
cuda::Status call_cuda(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  auto* function =
      library != nullptr ? reinterpret_cast<cuda::Status (*)(Arguments...)>(dlsym(library, name)) : nullptr;
  return function != nullptr ? function(arguments...) : cuda::not_initialized;
}

template <class... Arguments>
void check_cuda(const char* name, Arguments... arguments) {
  const cuda::Status status = call_cuda(name, arguments...);
  if (status == cuda::success) return;
  throw Error(Cause::driver, std::string("the driver failed: ") + name + " returned " +
                                 (status == cuda::out_of_memory ? "CUDA_ERROR_OUT_OF_MEMORY"
                                                                : "CUDA error " + std::to_string(status)));
}

}  // namespace

std::optional<cuda::Device> CudaMemory::find_device(const DeviceInfo& device) {
  if (call_cuda("cuInit", 0U) != cuda::success) return std::nullopt;
  cuda::Uuid uuid{};
  for (cuda::Device ordinal = 0; call_cuda("cuDeviceGetUuid_v2", &uuid, ordinal) == cuda::success;
       ++ordinal) {
    if (uuid_text(uuid) != device.uuid) continue;
    int can = 0;
    if (call_cuda("cuDeviceGetAttribute", &can, exports_descriptors, ordinal) == cuda::success && can != 0)
      return ordinal;
  }
  return std::nullopt;
}

CudaMemory::CudaMemory(cuda::Device device, Bytes size) {
  const cuda::MemoryProperties properties{.type = pinned_allocation,
                                          .handle_types = cuda::posix_descriptor,
                                          .location = {cuda::on_device, device}};
  check_cuda("cuMemCreate", &handle_, std::size_t{size}, &properties, cuda::Flags{0});
}

CudaMemory::~CudaMemory() {
  call_cuda("cuMemRelease", handle_);
}

Fd CudaMemory::export_descriptor() const {
  int descriptor = -1;
  check_cuda("cuMemExportToShareableHandle", &descriptor, handle_, cuda::posix_descriptor, cuda::Flags{0});
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return Fd(descriptor);
}

}  // namespace gb
