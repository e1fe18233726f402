// NVIDIA's management library, which some frameworks ask for the device's size.
#pragma once

#include "client/hooks/entry.hpp"
#include "kernels/nvidia/nvml.hpp"

namespace gb::hooks::nvml {

struct Api {
  gb::nvml::GetUuid* get_uuid;

  static constexpr std::string_view library = "libnvidia-ml.so";
  static constexpr std::string_view symbol_prefix = "nvml";
  static const Api* of(void* handle);
  static std::span<const Route<Api>> routes();

  template <class R, class... A>
  static R missing(A... /*arguments*/) {
    return gb::nvml::uninitialized;
  }
};

}  // namespace gb::hooks::nvml
