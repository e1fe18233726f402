// Test data, and its CRC-32 by the definition, a bit at a time.
#pragma once

#include <cstdint>
#include <string>

namespace gb::test {

std::string noise(std::size_t size, std::uint64_t seed = 1);
std::uint32_t crc32_of(const std::string& bytes);

}  // namespace gb::test
