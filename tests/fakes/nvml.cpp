// NVIDIA's management library. What is in use on the first GPU is read from the file in $FAKE_NVML_USE,
// as lines of "PID MIB"; the second is idle.
#include "kernels/nvidia/nvml.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "tests/fakes/gpus.hpp"

namespace gb::nvml {

struct OpaqueDevice {
  unsigned gpu;
};

namespace {

constexpr Status not_found = 6;
std::array<OpaqueDevice, 2> devices{{{0}, {1}}};

std::vector<Process> processes_on(Device device) {
  const char* path = secure_getenv("FAKE_NVML_USE");
  std::vector<Process> processes;
  std::ifstream file(path != nullptr && device->gpu == 0 ? path : "/dev/null");
  for (Process process{}; file >> process.pid >> process.used_bytes; processes.push_back(process))
    process.used_bytes <<= 20U;
  return processes;
}

unsigned long long used_on(Device device) {
  unsigned long long used = 0;
  for (const Process& process : processes_on(device)) used += process.used_bytes;
  return used;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
#define FAKE_EXPORT extern "C" [[gnu::visibility("default")]] Status

FAKE_EXPORT nvmlInit_v2() {
  return success;
}

FAKE_EXPORT nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  for (OpaqueDevice& each : devices) {
    if (uuid != std::string("GPU-") + fake::uuids.at(each.gpu)) continue;
    *device = &each;
    return success;
  }
  return not_found;
}

FAKE_EXPORT nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  (void)std::snprintf(text, size, "GPU-%s", fake::uuids.at(device->gpu));
  return success;
}

FAKE_EXPORT nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  *memory = {
      .total = fake::global_bytes, .free = fake::global_bytes - used_on(device), .used = used_on(device)};
  return success;
}

FAKE_EXPORT nvmlDeviceGetMemoryInfo_v2(Device device, Memory2* memory) {
  fake::hang_while(device->gpu, "nvml-hangs");
  if (fake::has_trouble(device->gpu, "nvml-lost")) return gpu_is_lost;
  *memory = {
      .total = fake::global_bytes, .free = fake::global_bytes - used_on(device), .used = used_on(device)};
  return success;
}

FAKE_EXPORT nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* out) {
  const std::vector<Process> processes = processes_on(device);
  *count = std::min(*count, static_cast<unsigned>(processes.size()));
  std::copy_n(processes.begin(), *count, out);
  return success;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gb::nvml
