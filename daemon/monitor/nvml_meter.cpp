// NVIDIA's figures, from the management library that comes with its driver.
#include <dlfcn.h>

#include <algorithm>
#include <vector>

#include "daemon/monitor/meter.hpp"
#include "kernels/nvidia/nvml.hpp"

namespace gb {
namespace {

struct Nvml {
  // Never closed: the library starts threads.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);

  template <class Function>
  Function* find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }

  nvml::Init* init = find<nvml::Init>("nvmlInit_v2");
  nvml::FindDevice* by_uuid = find<nvml::FindDevice>("nvmlDeviceGetHandleByUUID");
  nvml::GetMemory2* memory = find<nvml::GetMemory2>("nvmlDeviceGetMemoryInfo_v2");
  nvml::GetProcesses* computing = find<nvml::GetProcesses>("nvmlDeviceGetComputeRunningProcesses_v3");
  nvml::GetProcesses* drawing = find<nvml::GetProcesses>("nvmlDeviceGetGraphicsRunningProcesses_v3");
  bool ready = init != nullptr && by_uuid != nullptr && memory != nullptr && init() == nvml::success;
};

class NvmlMeter : public Meter {
 public:
  NvmlMeter(const Nvml& library, nvml::Device device) : nvml_(&library), device_(device) {}

  std::optional<Reading> read() override {
    nvml::Memory2 memory;
    const auto status = nvml_->memory(device_, &memory);
    lost_ = status == nvml::gpu_is_lost;
    if (status != nvml::success) return std::nullopt;
    // Listing processes costs far more than the total, and is repeated only while that moves, once more
    // since the two are not read at one instant, and now and then for a swap of equal amounts.
    constexpr unsigned refresh_every = 50;
    unchanged_ = memory.used == last_.total ? unchanged_ + 1 : 0;
    if (unchanged_ == 1 || unchanged_ % refresh_every == 0) {
      last_ = {.total = memory.used, .host_pids = true};
      list(nvml_->computing);
      list(nvml_->drawing);
    }
    return last_;
  }
  [[nodiscard]] bool is_lost() const override { return lost_; }

 private:
  void list(nvml::GetProcesses* get) {
    constexpr unsigned max_processes = 4096;
    std::vector<nvml::Process> processes(max_processes);
    unsigned count = max_processes;
    if (get == nullptr || get(device_, &count, processes.data()) != nvml::success) return;
    processes.resize(std::min(count, max_processes));
    for (const nvml::Process& process : processes) {
      // A process that computes and draws is in both lists, with one figure.
      if (process.used_bytes != nvml::not_available) last_.processes[process.pid] = process.used_bytes;
    }
  }

  const Nvml* nvml_;
  nvml::Device device_;
  Reading last_;
  unsigned unchanged_ = 0;
  bool lost_ = false;
};

}  // namespace

std::unique_ptr<Meter> open_nvml_meter(const DeviceInfo& device) {
  if (device.vendor_id != nvidia_vendor_id || device.uuid.empty()) return nullptr;
  static const Nvml library;
  if (!library.ready) return nullptr;
  for (const char* prefix : {"GPU-", "MIG-"}) {
    nvml::Device handle = nullptr;
    if (library.by_uuid((prefix + device.uuid).c_str(), &handle) == nvml::success) {
      return std::make_unique<NvmlMeter>(library, handle);
    }
  }
  return nullptr;
}

}  // namespace gb
