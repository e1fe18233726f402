// What a governed program sees of the machine: only its job's devices, each the size of its ceiling.
#include <cstring>

#include "client/hooks/opencl/placement.hpp"
#include "kernels/opencl/identity.hpp"

namespace gb::hooks::opencl {
namespace {

constexpr cl_device_info global_free_memory_amd = 0x4039;

bool sees_all_devices() {
  const Governor* governor = Governor::get();
  return governor == nullptr || governor->job_devices().empty();
}

std::vector<cl_device_id> visible_devices(const Api& api, cl_platform_id platform, cl_device_type type) {
  // The driver's default may be one that is hidden.
  const bool wants_default = type == CL_DEVICE_TYPE_DEFAULT;
  auto devices =
      cl::query_ids<cl_device_id>(api.clGetDeviceIDs, platform, wants_default ? CL_DEVICE_TYPE_ALL : type);
  std::erase_if(devices, [&](cl_device_id id) {
    const DeviceInfo* device = managed_device(api, id);
    return device == nullptr || !Governor::get()->job_devices().contains(device->index);
  });
  if (wants_default && !devices.empty()) devices.resize(1);
  return devices;
}

// Many programs take the first platform, so one with nothing to offer is hidden too.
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

template <class Id>
cl_int answer_with(const std::vector<Id>& ids, cl_uint room, Id* out, cl_uint* count, cl_int if_none) {
  if ((room == 0 && out != nullptr) || (out == nullptr && count == nullptr)) return CL_INVALID_VALUE;
  if (out != nullptr) std::copy_n(ids.begin(), std::min<std::size_t>(room, ids.size()), out);
  if (count != nullptr) *count = static_cast<cl_uint>(ids.size());
  return ids.empty() ? if_none : CL_SUCCESS;
}

template <class Body>
cl_int or_out_of_memory(Body body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    return CL_OUT_OF_HOST_MEMORY;
  }
}

// The program's storage need not be aligned.
void clamp(void* values, std::size_t count, Bytes ceiling) {
  for (auto* at = static_cast<std::byte*>(values); count-- != 0; at += sizeof(Bytes)) {
    Bytes value = 0;
    std::memcpy(&value, at, sizeof value);
    value = std::min(value, ceiling);
    std::memcpy(at, &value, sizeof value);
  }
}

}  // namespace

cl_int get_platform_ids(To<decltype(clGetPlatformIDs)> next, cl_uint room, cl_platform_id* platforms,
                        cl_uint* count) {
  if (sees_all_devices()) return next(room, platforms, count);
  return or_out_of_memory([&] {
    return answer_with(visible_platforms(*next.api), room, platforms, count, CL_PLATFORM_NOT_FOUND_KHR);
  });
}

cl_int get_device_ids(To<decltype(clGetDeviceIDs)> next, cl_platform_id platform, cl_device_type type,
                      cl_uint room, cl_device_id* devices, cl_uint* count) {
  if (sees_all_devices()) return next(platform, type, room, devices, count);
  return or_out_of_memory([&] {
    platform = or_default(*next.api, platform);
    cl_uint all = 0;
    if (const cl_int status = next(platform, type, 0, nullptr, &all);
        status != CL_SUCCESS && status != CL_DEVICE_NOT_FOUND)
      return status;
    return answer_with(visible_devices(*next.api, platform, type), room, devices, count, CL_DEVICE_NOT_FOUND);
  });
}

cl_int get_device_info(To<decltype(clGetDeviceInfo)> next, cl_device_id device, cl_device_info key,
                       size_t room, void* value, size_t* size) {
  const bool is_about_memory = key == CL_DEVICE_GLOBAL_MEM_SIZE || key == CL_DEVICE_MAX_MEM_ALLOC_SIZE ||
                               key == global_free_memory_amd;
  if (!is_about_memory || value == nullptr) return next(device, key, room, value, size);
  size_t written = 0;
  if (const cl_int status = next(device, key, room, value, &written); status != CL_SUCCESS) return status;
  if (size != nullptr) *size = written;
  return or_out_of_memory([&] {
    if (const DeviceInfo* managed = managed_device(*next.api, device)) {
      Governor& governor = *Governor::get();
      clamp(value, std::min(room, written) / sizeof(Bytes),
            key == global_free_memory_amd ? governor.available(managed->index) / kib
                                          : governor.ceiling(managed->index));
    }
    return CL_SUCCESS;
  });
}

cl_context create_context(To<decltype(clCreateContext)> next, const cl_context_properties* properties,
                          cl_uint count, const cl_device_id* devices, ContextNotify notify, void* data,
                          cl_int* status) {
  cl_context context = next(properties, count, devices, notify, data, status);
  ++contexts_created;
  return context;
}

cl_context create_context_from_type(To<decltype(clCreateContextFromType)> next,
                                    const cl_context_properties* properties, cl_device_type type,
                                    ContextNotify notify, void* data, cl_int* status) {
  if (sees_all_devices()) {
    cl_context context = next(properties, type, notify, data, status);
    ++contexts_created;
    return context;
  }
  cl_platform_id platform = nullptr;
  for (const cl_context_properties* property = properties; property != nullptr && *property != 0;
       property += 2) {
    if (property[0] == CL_CONTEXT_PLATFORM) platform = std::bit_cast<cl_platform_id>(property[1]);
  }
  std::vector<cl_device_id> devices;
  const cl_int found = or_out_of_memory([&] {
    devices = visible_devices(*next.api, or_default(*next.api, platform), type);
    return devices.empty() ? CL_DEVICE_NOT_FOUND : CL_SUCCESS;
  });
  if (found == CL_SUCCESS) {
    return create_context({next->clCreateContext, next.api}, properties, static_cast<cl_uint>(devices.size()),
                          devices.data(), notify, data, status);
  }
  if (status != nullptr) *status = found;
  return nullptr;
}

}  // namespace gb::hooks::opencl
