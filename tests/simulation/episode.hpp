// One machine's story, all of it drawn from a seed: its devices and limits, which things happen there and how
// often, and then each step. In the end the faults stop, and everybody must finish.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <stdexcept>
#include <string_view>

namespace gb::sim {

struct Progress {
  std::uint64_t steps = 0;
  std::map<std::string_view, std::uint64_t> outcomes;  // how often each came about
};

inline void require(bool condition, const char* invariant) {
  if (!condition) throw std::logic_error(invariant);
}

// Both throw the invariant that was broken, and the state of the model then. With `trace`, they tell every
// step.
namespace ledger_only {
// The ledger's every decision, against a model of what it should be.
void run_episode(std::uint64_t seed, Progress& progress, std::ostream* trace);
}  // namespace ledger_only
namespace whole_core {
// The core, with simulated clients, drivers and disk, against what those have been told and really hold.
void run_episode(std::uint64_t seed, Progress& progress, std::ostream* trace);
}  // namespace whole_core

}  // namespace gb::sim
