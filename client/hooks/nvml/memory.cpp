// Some frameworks ask NVML, and not CUDA, for a device's size. They get the job's limit there too. But a
// monitor, such as nvidia-smi or nvtop, is no job: outside `gpubudget run` or a pod it sees the real card,
// and does not connect.
#include "client/hooks/core/budget_client.hpp"
#include "client/hooks/core/connect.hpp"
#include "client/hooks/nvml/api.hpp"
#include "proto/model/text.hpp"

namespace gb::hooks::nvml {
namespace {

using gb::nvml::Device;
using gb::nvml::Status;
using gb::nvml::success;

// A program that has used CUDA or OpenCL is a job of its own.
bool is_job() {
  return BudgetClient::peek() != nullptr || is_given_a_job();
}

const DeviceInfo* managed_device(const Api& api, Device device) {
  std::array<char, gb::nvml::uuid_text_bytes> text{};
  if (api.get_uuid == nullptr || api.get_uuid(device, text.data(), text.size() - 1) != success)
    return nullptr;
  const std::string_view uuid = text.data();  // it starts with "GPU-" or "MIG-"
  return BudgetClient::get().identify({.uuid = lower_case(uuid.substr(uuid.find('-') + 1))});
}

// Used and free still add up to the total: whatever the job cannot get now is reported as used.
template <class Memory>
Status memory_info(NextCall<Api, Status(Device, Memory*)> next, Device device, Memory* memory) {
  const Status status = next();
  const DeviceInfo* managed = status == success && is_job() ? managed_device(*next.api, device) : nullptr;
  if (managed == nullptr) return status;
  memory->total = std::min<Bytes>(memory->total, BudgetClient::get().ceiling(managed->index));
  memory->free =
      std::min<Bytes>({memory->free, memory->total, BudgetClient::get().available(managed->index)});
  memory->used = memory->total - memory->free;
  if constexpr (requires { memory->reserved; }) memory->reserved = 0;
  return status;
}
GB_NVML_HOOK(nvmlDeviceGetMemoryInfo, memory_info<gb::nvml::Memory>)
GB_NVML_HOOK(nvmlDeviceGetMemoryInfo_v2, memory_info<gb::nvml::Memory2>)

}  // namespace

GB_DEFINE_HOOK_TABLE(nvml_hooks, Api::hooks)

const Api* Api::of(void* handle) {
  return table_for<Api>(handle, [](Api& api, auto find) {
    api.get_uuid = reinterpret_cast<gb::nvml::GetUuid*>(find("nvmlDeviceGetUUID"));
  });
}

}  // namespace gb::hooks::nvml
