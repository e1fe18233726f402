// Hooks for listing and describing devices. A program sees only its job's devices, and the memory size of
// each is the job's tightest limit there.
#include <cstring>

#include "client/hooks/opencl/placement.hpp"
#include "kernels/opencl/identity.hpp"

namespace gb::hooks::opencl {
namespace {

using ContextNotify = void(CL_CALLBACK*)(const char*, const void*, size_t, void*);

constexpr cl_device_info global_free_memory_amd = 0x4039;

bool sees_all_devices() {
  return BudgetClient::get().job_devices().empty();
}

std::vector<cl_device_id> visible_devices(const Api& api, cl_platform_id platform, cl_device_type type) {
  // The driver's default device may be hidden, so the first visible one takes its place.
  const bool wants_default = type == CL_DEVICE_TYPE_DEFAULT;
  auto devices =
      cl::query_ids<cl_device_id>(api.clGetDeviceIDs, platform, wants_default ? CL_DEVICE_TYPE_ALL : type);
  std::erase_if(devices, [&](cl_device_id id) {
    const DeviceInfo* device = managed_device(api, id);
    return device == nullptr || !BudgetClient::get().job_devices().contains(device->index);
  });
  if (wants_default && !devices.empty()) devices.resize(1);
  return devices;
}

// Many programs take the first platform, so one with no visible device is hidden too.
std::vector<cl_platform_id> visible_platforms(const Api& api) {
  auto platforms = cl::query_ids<cl_platform_id>(api.clGetPlatformIDs);
  std::erase_if(platforms, [&](cl_platform_id platform) {
    return visible_devices(api, platform, CL_DEVICE_TYPE_ALL).empty();
  });
  return platforms;
}

cl_platform_id or_default(const Api& api, cl_platform_id platform) {
  if (platform != nullptr) return platform;
  const std::vector<cl_platform_id> platforms = visible_platforms(api);
  return platforms.empty() ? nullptr : platforms[0];
}

// Returns a list in the manner of clGetDeviceIDs.
template <class Id>
cl_int return_ids(const std::vector<Id>& ids, cl_uint capacity, Id* out, cl_uint* count, cl_int if_none) {
  if ((capacity == 0 && out != nullptr) || (out == nullptr && count == nullptr)) return CL_INVALID_VALUE;
  if (out != nullptr) std::copy_n(ids.begin(), std::min<std::size_t>(capacity, ids.size()), out);
  if (count != nullptr) *count = static_cast<cl_uint>(ids.size());
  return ids.empty() ? if_none : CL_SUCCESS;
}

// Lowers each of `count` 64-bit values to the ceiling. The program's buffer need not be aligned.
void clamp(void* values, std::size_t count, Bytes ceiling) {
  for (auto* at = static_cast<std::byte*>(values); count-- != 0; at += sizeof(Bytes)) {
    Bytes value = 0;
    std::memcpy(&value, at, sizeof value);
    value = std::min(value, ceiling);
    std::memcpy(at, &value, sizeof value);
  }
}

cl_int get_platform_ids(Next<decltype(clGetPlatformIDs)> next, cl_uint capacity, cl_platform_id* platforms,
                        cl_uint* count) {
  if (sees_all_devices()) return next();
  return return_ids(visible_platforms(*next.api), capacity, platforms, count, CL_PLATFORM_NOT_FOUND_KHR);
}
GB_OPENCL_HOOK(clGetPlatformIDs, get_platform_ids)

cl_int get_device_ids(Next<decltype(clGetDeviceIDs)> next, cl_platform_id platform, cl_device_type type,
                      cl_uint capacity, cl_device_id* devices, cl_uint* count) {
  if (sees_all_devices()) return next();
  platform = or_default(*next.api, platform);
  cl_uint all = 0;
  if (const cl_int status = next.function(platform, type, 0, nullptr, &all);
      status != CL_SUCCESS && status != CL_DEVICE_NOT_FOUND)
    return status;
  return return_ids(visible_devices(*next.api, platform, type), capacity, devices, count,
                    CL_DEVICE_NOT_FOUND);
}
GB_OPENCL_HOOK(clGetDeviceIDs, get_device_ids)

cl_int get_device_info(Next<decltype(clGetDeviceInfo)> next, cl_device_id device, cl_device_info key,
                       size_t capacity, void* value, size_t* size) {
  const bool is_about_memory = key == CL_DEVICE_GLOBAL_MEM_SIZE || key == CL_DEVICE_MAX_MEM_ALLOC_SIZE ||
                               key == global_free_memory_amd;
  if (!is_about_memory || value == nullptr) return next();
  size_t written = 0;
  if (const cl_int status = next.function(device, key, capacity, value, &written); status != CL_SUCCESS)
    return status;
  if (size != nullptr) *size = written;
  if (const DeviceInfo* managed = managed_device(*next.api, device)) {
    BudgetClient& client = BudgetClient::get();
    clamp(value, std::min(capacity, written) / sizeof(Bytes),
          key == global_free_memory_amd ? client.available(managed->index) / kib
                                        : client.ceiling(managed->index));
  }
  return CL_SUCCESS;
}
GB_OPENCL_HOOK(clGetDeviceInfo, get_device_info)

cl_context count_context(cl_context created) {
  ++contexts_created;
  return created;
}

cl_context create_context(Next<decltype(clCreateContext)> next, const cl_context_properties*, cl_uint,
                          const cl_device_id*, ContextNotify, void*, cl_int*) {
  return count_context(next());
}
GB_OPENCL_HOOK(clCreateContext, create_context)

cl_context create_context_from_type(Next<decltype(clCreateContextFromType)> next,
                                    const cl_context_properties* properties, cl_device_type type,
                                    ContextNotify notify, void* data, cl_int* status) {
  if (sees_all_devices()) return count_context(next());
  cl_platform_id platform = nullptr;
  for (const cl_context_properties* property = properties; property != nullptr && *property != 0;
       property += 2) {
    if (property[0] == CL_CONTEXT_PLATFORM) platform = std::bit_cast<cl_platform_id>(property[1]);
  }
  const std::vector<cl_device_id> devices = visible_devices(*next.api, or_default(*next.api, platform), type);
  if (devices.empty()) return next.fail(CL_DEVICE_NOT_FOUND);
  return count_context(next->clCreateContext(properties, static_cast<cl_uint>(devices.size()), devices.data(),
                                             notify, data, status));
}
GB_OPENCL_HOOK(clCreateContextFromType, create_context_from_type)

}  // namespace
}  // namespace gb::hooks::opencl
