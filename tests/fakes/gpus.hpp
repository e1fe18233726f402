// The machine that the fake drivers agree on: two NVIDIA GPUs of one name.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace gb::fake {

constexpr std::uint64_t global_bytes = std::uint64_t{4} << 30U;
inline constexpr std::array uuids{"a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0",
                                  "a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"};
constexpr unsigned char uuid_byte(unsigned gpu) {
  return static_cast<unsigned char>(0xa0 + gpu);
}

// Whether the first GPU has this trouble now, by the file in $FAKE_GPU_TROUBLE.
inline bool has_trouble(unsigned gpu, const std::string& trouble) {
  const char* path = secure_getenv("FAKE_GPU_TROUBLE");
  std::string word;
  return gpu == 0 && path != nullptr && std::ifstream(path) >> word && word == trouble;
}

inline void hang_while(unsigned gpu, const std::string& trouble) {
  while (has_trouble(gpu, trouble)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace gb::fake
