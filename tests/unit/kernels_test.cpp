#include "kernels/opencl/kernels.hpp"

#include <gmock/gmock.h>

#include "kernels/opencl/discovery.hpp"
#include "tests/support/bytes.hpp"

namespace gb::test {
namespace {

constexpr std::array<Bytes, 10> lengths{1,    15,       16,           17,     255,
                                        4097, 16 * kib, 16 * kib + 1, 65'537, 3 * mib + 5};

class Kernels : public testing::Test {
 protected:
  cl::Memory holding(const std::string& bytes) const {
    cl::Memory memory = kernels.context().allocate(bytes.size());
    kernels.context().write(memory.get(), 0, std::as_bytes(std::span(bytes)));
    return memory;
  }
  [[nodiscard]] std::string contents(const cl::Memory& memory, Bytes size) const {
    std::string bytes(size, '\0');
    kernels.context().read(memory.get(), 0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  cl::Kernels kernels{cl::discover().ids.at(0)};
};

TEST_F(Kernels, FillSetsItsRangeAndNotAByteBeyond) {
  for (const Bytes length : lengths) {
    const cl::Memory memory = holding(std::string(length + 64, 'x'));
    kernels.fill(memory.get(), 32, 32 + length, 'y');
    EXPECT_TRUE(contents(memory, length + 64) ==
                std::string(32, 'x') + std::string(length, 'y') + std::string(32, 'x'))
        << length;
  }
}

TEST_F(Kernels, ChecksumIsCrc32InOnePartOrTwo) {
  EXPECT_EQ(kernels.checksum(holding("123456789").get(), 0, 9, 0), 0xcbf43926);
  for (const Bytes length : lengths) {
    const std::string bytes = noise(length, length);
    const cl::Memory memory = holding(bytes);
    const Bytes middle = length / 32 * 16;
    EXPECT_EQ(kernels.checksum(memory.get(), 0, length, 0), crc32_of(bytes)) << length;
    EXPECT_EQ(kernels.checksum(memory.get(), middle, length, kernels.checksum(memory.get(), 0, middle, 0)),
              crc32_of(bytes))
        << length;
  }
}

TEST_F(Kernels, TheMemoryTestFindsOneFlippedBitInTheLastByte) {
  for (const Bytes length : lengths) {
    const cl::Memory memory = kernels.context().allocate(length);
    kernels.write_pattern(memory.get(), length, true);
    EXPECT_EQ(kernels.count_mismatches(memory.get(), length, true), 0);
    EXPECT_EQ(kernels.count_mismatches(memory.get(), length, false), length);
    std::string bytes = contents(memory, length);
    bytes.back() ^= 4;
    EXPECT_EQ(kernels.count_mismatches(holding(bytes).get(), length, true), 1);
  }
}

TEST(ALaunch, KeepsToTheKernelsLimitAndRoundsTheGlobalSizeUp) {
  const auto sizes = [](const cl::KernelLimits& limits, std::size_t items) {
    const cl::Launch launch = limits.launch(items).value_or(cl::Launch{});
    return std::pair(launch.local_size, launch.global_size);
  };
  EXPECT_THAT(sizes({256, 32}, 1000), testing::Pair(256, 1024));
  EXPECT_THAT(sizes({200, 64}, 1000), testing::Pair(192, 1152));
  EXPECT_THAT(sizes({1, 8}, 7), testing::Pair(1, 7));
  EXPECT_THAT(sizes({256, 32, {48, 1, 1}}, 100), testing::Pair(48, 144));
  EXPECT_THAT(sizes({256, 32, {32, 32, 1}}, 100), testing::Pair(0, 0));
}

}  // namespace
}  // namespace gb::test
