// The machine that the fake drivers agree on: two NVIDIA GPUs of one name.
#pragma once

#include <array>
#include <cstdint>

namespace gb::fake {

constexpr std::uint64_t global_bytes = std::uint64_t{4} << 30U;
inline constexpr std::array uuids{"a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0",
                                  "a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"};
constexpr unsigned char uuid_byte(unsigned gpu) {
  return static_cast<unsigned char>(0xa0 + gpu);
}

}  // namespace gb::fake
