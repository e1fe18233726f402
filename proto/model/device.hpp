// What a device is called, how two processes agree that they mean the same one, and what an
// allocation really costs on it. A device has one index everywhere: its place in `gpubudget devices`.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model/quantity.hpp"

namespace gb {

using DeviceIndex = std::uint32_t;
constexpr DeviceIndex max_devices = 64;

// A set of device indexes, as one word.
struct DeviceSet {
  struct Iterator {
    std::uint64_t rest;
    DeviceIndex operator*() const { return static_cast<DeviceIndex>(std::countr_zero(rest)); }
    void operator++() { rest &= rest - 1; }
    bool operator==(const Iterator&) const = default;
  };

  std::uint64_t bits = 0;

  static DeviceSet only(DeviceIndex index) { return {std::uint64_t{1} << index}; }
  void insert(DeviceIndex index) { bits |= only(index).bits; }
  [[nodiscard]] bool contains(DeviceIndex index) const {
    return index < max_devices && (bits >> index & 1U) != 0;
  }
  [[nodiscard]] bool empty() const { return bits == 0; }
  [[nodiscard]] Iterator begin() const { return {bits}; }
  [[nodiscard]] static Iterator end() { return {0}; }
  DeviceSet operator&(DeviceSet other) const { return {bits & other.bits}; }
  DeviceSet operator|(DeviceSet other) const { return {bits | other.bits}; }
  bool operator==(const DeviceSet&) const = default;
};

// In the order of preference, which is also the order of indexes.
enum class DeviceType : std::uint8_t { gpu, accelerator, cpu };
const char* name_of(DeviceType type);

constexpr std::uint32_t nvidia_vendor_id = 0x10de;

struct DeviceInfo {
  DeviceIndex index = 0;
  std::string name;
  std::string platform;
  DeviceType type = DeviceType::gpu;
  std::string uuid;            // lower case with dashes; empty where the driver has none
  std::string pci_address;     // as in 0000:3b:00.0; likewise
  std::uint32_t position = 0;  // among its platform's devices
  std::uint32_t twin = 0;      // among its platform's devices of the same name
  std::uint32_t vendor_id = 0;
  Bytes global_bytes = 0;
  Bytes max_alloc_bytes = 0;
  bool attachable = false;  // whether the daemon's buffers on it can be; only the daemon knows

  // What an allocation takes from this device. A multiple of 2 MiB costs itself everywhere.
  [[nodiscard]] Bytes cost(Bytes size) const {
    if (type == DeviceType::cpu || size == 0) return size;
    if (vendor_id != nvidia_vendor_id) return round_up(size, 4 * kib);
    constexpr Bytes slab = 2 * mib;
    if (size > slab / 2) return round_up(size, slab);
    const auto per_slab = static_cast<std::uint32_t>(slab) / static_cast<std::uint32_t>(round_up(size, 512));
    return static_cast<std::uint32_t>(slab) / per_slab;
  }
};

// By UUID, else by PCI address, and by name only where a driver gives neither.
bool same_device(const DeviceInfo& a, const DeviceInfo& b);

// The devices that an index, a UUID, a PCI address or part of a name stands for; it may be none.
DeviceSet match_devices(std::span<const DeviceInfo> devices, std::string_view selector);
// The same for several selectors, where each must match. Throws Cause::invalid with the choices.
DeviceSet select_devices(std::span<const DeviceInfo> devices, std::span<const std::string> selectors);
// Every GPU, or the best kind of device that there is. A card that two drivers offer counts once.
DeviceSet default_devices(std::span<const DeviceInfo> devices);
// The devices that this value of CUDA_VISIBLE_DEVICES leaves. It has no say over other vendors'.
DeviceSet cuda_visible_devices(std::span<const DeviceInfo> devices, std::string_view value);

// Empty if it is all zeros.
std::string uuid_text(const std::array<unsigned char, 16>& bytes);

}  // namespace gb
