#include "client/hooks/cuda/site.hpp"

#include <map>

#include "proto/model/text.hpp"

namespace gb::hooks::cuda {
namespace {

struct Seen {
  std::string name;
  const DeviceInfo* managed = nullptr;
};

struct Known {
  std::mutex mutex;  // never held across a call to the driver
  std::map<Device, Seen> devices;
};
constinit ForkLocal<Known> known;

std::string text_of(Status (*get)(char*, int, Device), Device ordinal) {
  std::array<char, 256> text{};
  return get(text.data(), text.size() - 1, ordinal) == success ? text.data() : "";
}

// Null if the driver knows no such device.
const Seen* see(const Api& api, const Governor& governor, Device ordinal) {
  Known& state = known.get();
  if (const std::scoped_lock lock(state.mutex); state.devices.contains(ordinal))
    return &state.devices[ordinal];
  Uuid uuid{};
  // Only the second form tells a card's partitions apart.
  if (api.cuDeviceGetUuid_v2(&uuid, ordinal) != success && api.cuDeviceGetUuid(&uuid, ordinal) != success)
    return nullptr;
  const DeviceInfo info{.name = text_of(api.cuDeviceGetName, ordinal),
                        .platform = "NVIDIA CUDA",  // as its OpenCL calls itself: the UUIDs are one driver's
                        .uuid = uuid_text(uuid),
                        .pci_address = lower_case(text_of(api.cuDeviceGetPCIBusId, ordinal))};
  const std::scoped_lock lock(state.mutex);
  return &state.devices.try_emplace(ordinal, Seen{info.name, governor.identify(info)}).first->second;
}

}  // namespace

const DeviceInfo* managed_device(const Api& api, Device ordinal) noexcept {
  try {
    const Governor* governor = Governor::get();
    const Seen* seen = governor != nullptr ? see(api, *governor, ordinal) : nullptr;
    return seen != nullptr ? seen->managed : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

Site site_of(const Api& api, Device ordinal) noexcept {
  Governor* governor = Governor::get();
  if (governor == nullptr || governor->refuses_all()) return {.refused = true};
  try {
    const Seen* seen = see(api, *governor, ordinal);
    if (seen == nullptr) return {.unknown = true};
    if (seen->managed != nullptr) return {governor, seen->managed, seen->managed->index, ordinal};
    governor->note_unmanaged(seen->name);
    return {};
  } catch (const std::exception&) {
    return {.refused = true};
  }
}

Site site_of(const Api& api, Location location) noexcept {
  return location.type == on_device ? site_of(api, location.id) : Site{};
}

Site site_of(const Api& api, Stream stream) noexcept {
  Context context = nullptr;
  if (api.cuStreamGetCtx(stream, &context) != success) return {.unknown = true};
  if (const Current& now = current(api); now.context == context) return now.site;
  if (api.cuCtxPushCurrent_v2(context) != success) return {.unknown = true};
  const Site site = look_up_current(api, context).site;
  api.cuCtxPopCurrent_v2(&context);
  return site;
}

Current look_up_current(const Api& api, Context context) noexcept {
  Current found{context, context_era.load(), {.unknown = true}};
  if (Device ordinal = 0; api.cuCtxGetDevice(&ordinal) == success) found.site = site_of(api, ordinal);
  return found;
}

}  // namespace gb::hooks::cuda
