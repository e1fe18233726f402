#include "client/hooks/opencl/placement.hpp"

#include <map>

#include "kernels/opencl/identity.hpp"

namespace gb::hooks::opencl {
namespace {

constexpr Placement unplaced{.unknown = true};
constexpr Placement refusing{.refused = true};

struct Known {
  std::mutex mutex;  // never held across a call to the driver
  std::map<cl_device_id, const DeviceInfo*> devices;
  std::vector<const Placement*> placements;
};
constinit ForkLocal<Known> known;
// It goes on counting in a forked child, whose inherited receipts must still name its parent's placements.
constinit std::atomic<std::size_t> placements_used{0};

const Placement& intern(Governor& governor, DeviceSet devices) {
  Known& state = known.get();
  const std::scoped_lock lock(state.mutex);
  for (const Placement* placement : state.placements) {
    if (placement->devices == devices) return *placement;
  }
  Placement& placement = placements.at(placements_used++);
  placement = {.governor = &governor, .devices = devices};
  for (const DeviceIndex index : devices)
    placement.max_alloc_bytes = std::min(placement.max_alloc_bytes, governor.device(index).max_alloc_bytes);
  state.placements.push_back(&placement);
  return placement;
}

template <class Devices>
const Placement& place(const Api& api, Devices list_devices) noexcept {
  Governor* governor = Governor::get();
  if (governor == nullptr || governor->refuses_all()) return refusing;
  try {
    const std::vector<cl_device_id> ids = list_devices();
    if (ids.empty()) return unplaced;
    DeviceSet devices;
    for (cl_device_id id : ids) {
      if (const DeviceInfo* device = managed_device(api, id)) devices.insert(device->index);
    }
    if (devices.empty())
      governor->note_unmanaged(cl::query_text(api.clGetDeviceInfo, ids[0], CL_DEVICE_NAME));
    return intern(*governor, devices);
  } catch (const std::exception&) {
    return refusing;
  }
}

}  // namespace

const DeviceInfo* managed_device(const Api& api, cl_device_id device) {
  const Governor* governor = Governor::get();
  if (governor == nullptr) return nullptr;
  Known& state = known.get();
  // Only whole devices are remembered: a sub-device's address may be reused.
  for (; device != nullptr;
       device = cl::query<cl_device_id>(api.clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE)) {
    if (const std::scoped_lock lock(state.mutex); state.devices.contains(device))
      return state.devices[device];
    auto* platform = cl::query<cl_platform_id>(api.clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
    const auto siblings =
        cl::devices_of({api.clGetPlatformInfo, api.clGetDeviceIDs, api.clGetDeviceInfo}, platform);
    const std::scoped_lock lock(state.mutex);
    for (const cl::FoundDevice& sibling : siblings)
      state.devices[sibling.id] = governor->identify(sibling.info);
    if (state.devices.contains(device)) return state.devices[device];
  }
  return nullptr;
}

const Placement& placement_of(const Api& api, cl_device_id device) noexcept {
  return place(api, [&] { return std::vector{device}; });
}

const Placement& look_up_placement(const Api& api, cl_context context) noexcept {
  return place(
      api, [&] { return cl::query_list<cl_device_id>(api.clGetContextInfo, context, CL_CONTEXT_DEVICES); });
}

}  // namespace gb::hooks::opencl
