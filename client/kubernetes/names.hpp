// The names and paths that the driver, its OCI hook and deploy/kubernetes/gpubudget.yaml agree on.
#pragma once

#include <string>

namespace gb::kubernetes {

constexpr const char* driver_name = "gpubudget";

// The driver's pod has these at the same paths as the node.
constexpr const char* socket_directory = "/run/gpubudget";
constexpr const char* cdi_directory = "/run/cdi";
constexpr const char* node_directory = "/var/lib/gpubudget-kubernetes";

// Where a container has the hooks. The last part must be "gpubudget", for preload_list to know the entry.
constexpr const char* container_hooks_directory = "/opt/kubernetes/gpubudget";

constexpr const char* stub_name = "before-libasan.so";
constexpr const char* hooks_name = "libgpubudget-hooks.so";
constexpr const char* oci_hook_name = "gpubudget-oci-hook";

inline std::string path_in(const std::string& directory, const std::string& name) {
  return directory + "/" + name;
}

}  // namespace gb::kubernetes
