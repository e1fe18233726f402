// [GPUBUDGET_SEED=N] [GPUBUDGET_TRACE=1] gpubudget-simulate [STEPS]
// Runs episodes with the seeds N, N + 1 and so on, until they have taken that many steps.
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "proto/model/quantity.hpp"
#include "proto/system/environment.hpp"
#include "tests/simulation/episode.hpp"

namespace {

constexpr std::uint64_t default_steps = 500'000;

// A run of the default length that seldom meets one of these has stopped testing it.
constexpr std::array expected_outcomes{"behind_queue",
                                       "deadlock",
                                       "driver failed",
                                       "granted after waiting",
                                       "granted at once",
                                       "never_fits",
                                       "no_room",
                                       "restarted",
                                       "spill planned",
                                       "write torn",
                                       "queued behind another at max_reserve"};
constexpr std::uint64_t often_enough = 50;

bool simulate(std::uint64_t seed, std::uint64_t steps, const std::string& journal) {
  std::cout << "seed " << seed << '\n' << std::flush;
  std::ostream* trace = gb::environment("GPUBUDGET_TRACE").empty() ? nullptr : &std::cout;
  gb::sim::Progress progress;
  std::uint64_t episodes = 0;
  try {
    for (; progress.steps < steps; ++episodes)
      gb::sim::run_episode(seed + episodes, journal, progress, trace);
  } catch (const std::exception& error) {
    std::cout << "broken after " << progress.steps << " steps: " << error.what()
              << "to see how: GPUBUDGET_SEED=" << seed + episodes
              << " GPUBUDGET_TRACE=1 gpubudget-simulate 1\n";
    return false;
  }
  std::cout << progress.steps << " steps in " << episodes << " episodes\n";
  for (const auto& [outcome, count] : progress.outcomes)
    std::cout << "  " << outcome << ": " << count << '\n';
  for (const char* outcome : expected_outcomes) {
    if (steps < default_steps || progress.outcomes[outcome] >= often_enough) continue;
    std::cout << "this hardly came about: " << outcome << '\n';
    return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  (void)std::signal(SIGXFSZ, SIG_IGN);
  const std::string seed = gb::environment("GPUBUDGET_SEED");
  const std::filesystem::path directory =
      access("/dev/shm", W_OK) == 0 ? "/dev/shm" : std::filesystem::temp_directory_path();
  const std::string journal = directory / ("gpubudget-simulate-" + std::to_string(getpid()));
  const bool held =
      simulate(seed.empty() ? 1 : gb::parse_count(seed, "a seed"),
               argc > 1 ? gb::parse_count(argv[1], "a number of steps") : default_steps, journal);
  std::filesystem::remove(journal);
  return held ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
