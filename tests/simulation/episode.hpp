// One machine's story, all of it drawn from a seed: its devices and limits, which things happen there and how
// often, and then each step. In the end the faults stop, and everybody must finish.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>

namespace gb::sim {

struct Progress {
  std::uint64_t steps = 0;
  std::map<std::string_view, std::uint64_t> outcomes;  // how often each came about
};

// Throws the invariant that was broken, and the state of the model then. With `trace`, tells every step.
void run_episode(std::uint64_t seed, const std::string& journal_path, Progress& progress,
                 std::ostream* trace);

}  // namespace gb::sim
