#include "client/hooks/cuda/nvml.hpp"

#include "client/hooks/governor.hpp"
#include "proto/model/text.hpp"

namespace gb::hooks::nvml {
namespace {

using gb::nvml::Device;
using gb::nvml::Status;
using gb::nvml::success;

const DeviceInfo* managed_device(const Api& api, Device device) noexcept {
  std::array<char, gb::nvml::uuid_text_bytes> text{};
  if (api.get_uuid == nullptr || api.get_uuid(device, text.data(), text.size() - 1) != success)
    return nullptr;
  const Governor* governor = Governor::get();
  const std::string_view uuid = text.data();  // after "GPU-" or "MIG-"
  try {
    return governor != nullptr ? governor->identify({.uuid = lower_case(uuid.substr(uuid.find('-') + 1))})
                               : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

// The parts still add up to the total: whatever the job cannot get now counts as used.
template <class Memory>
Status memory_info(Next<Api, Status(Device, Memory*)> next, Device device, Memory* memory) {
  const Status status = next(device, memory);
  const DeviceInfo* managed = status == success ? managed_device(*next.api, device) : nullptr;
  if (managed == nullptr) return status;
  memory->total = std::min<Bytes>(memory->total, Governor::get()->ceiling(managed->index));
  memory->free = std::min<Bytes>({memory->free, memory->total, Governor::get()->available(managed->index)});
  memory->used = memory->total - memory->free;
  if constexpr (requires { memory->reserved; }) memory->reserved = 0;
  return status;
}

#define GB_NVML_HOOKS(X)                                    \
  X(nvmlDeviceGetMemoryInfo, memory_info<gb::nvml::Memory>) \
  X(nvmlDeviceGetMemoryInfo_v2, memory_info<gb::nvml::Memory2>)

constexpr auto all_routes = std::to_array<Route<Api>>({GB_NVML_HOOKS(GB_ROUTE)});

}  // namespace

std::span<const Route<Api>> Api::routes() {
  return all_routes;
}

const Api* Api::of(void* handle) {
  return table_for<Api>(handle, [](Api& api, auto find) {
    api.get_uuid = reinterpret_cast<gb::nvml::GetUuid*>(find("nvmlDeviceGetUUID"));
  });
}

GB_NVML_HOOKS(GB_EXPORT)

}  // namespace gb::hooks::nvml
