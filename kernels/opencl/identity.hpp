// Reads the identity of each OpenCL device from its driver. The daemon and the hooks must get the same
// answers, and the hooks link to no loader, so this is all inline and takes the functions to call.
#pragma once

#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "proto/model/device.hpp"
#include "proto/model/text.hpp"

namespace gb::cl {

// The answer of a clGet...Info call, or zero if the driver has none.
template <class T, class Get, class... Keys>
T query(Get get, Keys... keys) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle, which is a pointer
  return get(keys..., sizeof(T), static_cast<void*>(&value), nullptr) == CL_SUCCESS ? value : T{};
}

template <class T, class Get, class... Keys>
std::vector<T> query_list(Get get, Keys... keys) {
  std::size_t bytes = 0;
  if (get(keys..., 0, nullptr, &bytes) != CL_SUCCESS) return {};
  std::vector<T> values(bytes / sizeof(T));  // NOLINT(bugprone-sizeof-expression): as above
  if (get(keys..., bytes, static_cast<void*>(values.data()), nullptr) != CL_SUCCESS) return {};
  return values;
}

template <class Get, class... Keys>
std::string query_text(Get get, Keys... keys) {
  std::vector<char> text = query_list<char>(get, keys...);
  text.push_back('\0');
  return std::string(trim(text.data()));
}

// The answer of clGetPlatformIDs or clGetDeviceIDs.
template <class T, class Get, class... Keys>
std::vector<T> query_ids(Get get, Keys... keys) {
  cl_uint count = 0;
  if (get(keys..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<T> ids(count);
  if (get(keys..., count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

struct Queries {
  decltype(&clGetPlatformInfo) platform_info;
  decltype(&clGetDeviceIDs) device_ids;
  decltype(&clGetDeviceInfo) device_info;
};

struct FoundDevice {
  cl_device_id id;
  DeviceInfo info;
};

inline std::string pci_address(const Queries& cl, cl_device_id id, const std::string& extensions) {
  cl_device_pci_bus_info_khr pci{};
  if (extensions.find("cl_khr_pci_bus_info") != std::string::npos) {
    pci = query<cl_device_pci_bus_info_khr>(cl.device_info, id, CL_DEVICE_PCI_BUS_INFO_KHR);
  } else if (extensions.find("cl_amd_device_attribute_query") != std::string::npos) {
    // cl_device_topology_amd, which the Khronos headers lack: bus, device and function come last.
    const auto topology = query<std::array<unsigned char, 24>>(cl.device_info, id, 0x4037);
    pci = {0, topology[21], topology[22], topology[23]};
  }
  if ((pci.pci_domain | pci.pci_bus | pci.pci_device | pci.pci_function) == 0) return "";
  std::array<char, 40> text{};
  (void)std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", pci.pci_domain, pci.pci_bus,
                      pci.pci_device, pci.pci_function);
  return text.data();
}

// A platform's devices, with everything but their indexes.
inline std::vector<FoundDevice> devices_of(const Queries& cl, cl_platform_id platform) {
  std::vector<FoundDevice> found;
  for (cl_device_id id : query_ids<cl_device_id>(cl.device_ids, platform, CL_DEVICE_TYPE_ALL)) {
    const auto type = query<cl_device_type>(cl.device_info, id, CL_DEVICE_TYPE);
    const std::string extensions = query_text(cl.device_info, id, CL_DEVICE_EXTENSIONS);
    DeviceInfo info{
        .name = printable(query_text(cl.device_info, id, CL_DEVICE_NAME)),
        .platform = printable(query_text(cl.platform_info, platform, CL_PLATFORM_NAME)),
        .type = DeviceType::accelerator,
        .pci_address = pci_address(cl, id, extensions),
        .position = static_cast<std::uint32_t>(found.size()),
        .vendor_id = query<cl_uint>(cl.device_info, id, CL_DEVICE_VENDOR_ID),
        .global_bytes = query<cl_ulong>(cl.device_info, id, CL_DEVICE_GLOBAL_MEM_SIZE),
        .max_alloc_bytes = query<cl_ulong>(cl.device_info, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
    };
    if ((type & CL_DEVICE_TYPE_CPU) != 0) info.type = DeviceType::cpu;
    if ((type & CL_DEVICE_TYPE_GPU) != 0) info.type = DeviceType::gpu;
    if (extensions.find("cl_khr_device_uuid") != std::string::npos) {
      info.uuid = uuid_text(
          query<std::array<unsigned char, CL_UUID_SIZE_KHR>>(cl.device_info, id, CL_DEVICE_UUID_KHR));
    }
    for (const FoundDevice& earlier : found) {
      info.twin += earlier.info.name == info.name ? 1 : 0;
      // One driver lists a card once. These are two cards whose addresses differ only in the PCI domain,
      // which AMD's query leaves out, so the address must not be taken for the second one's identity.
      if (info.uuid.empty() && info.pci_address == earlier.info.pci_address) info.pci_address.clear();
    }
    found.push_back({id, std::move(info)});
  }
  return found;
}

}  // namespace gb::cl
