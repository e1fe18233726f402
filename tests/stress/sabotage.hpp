// What a test and the saboteur in another process share: which call to fail, and which one that was.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace gb::test {

constexpr const char* sabotage_variable = "GPUBUDGET_SABOTAGE";  // the file that this lives in

struct Sabotage {
  std::atomic<bool> awaits_kernel;  // nothing is counted until one has run, as at the end of opening a device
  std::atomic<std::int64_t> countdown;  // the call that takes it from 1 to 0 fails
  std::array<char, 64> prefix;          // only calls whose names start with it are counted

  std::atomic<bool> has_struck;  // set after these two
  std::array<char, 64> call;
  int error;  // an errno, or an OpenCL status
};

}  // namespace gb::test
