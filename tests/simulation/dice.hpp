// SplitMix64. Unlike <random>'s distributions, it gives the same numbers with every standard library.
#pragma once

#include <bit>
#include <cstdint>

namespace gb::sim {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t word() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30U) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27U) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31U;
  }
  std::uint64_t below(std::uint64_t bound) {
    return static_cast<std::uint64_t>(__uint128_t{word()} * bound >> 64U);
  }
  std::uint64_t from(std::uint64_t least, std::uint64_t most) { return least + below(most - least + 1); }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  // The index of one of the bits that are set.
  unsigned pick(std::uint64_t bits) {
    for (std::uint64_t skipped = below(std::popcount(bits)); skipped != 0; --skipped) bits &= bits - 1;
    return std::countr_zero(bits);
  }

 private:
  std::uint64_t state_;
};

}  // namespace gb::sim
