// [GPUBUDGET_SEED=N] [GPUBUDGET_TRACE=1] gpubudget-simulate core|ledger [STEPS [twice]]
// Runs episodes with the seeds N, N + 1 and so on, until they have taken that many steps. With `twice`, each
// must also go the same way when it is repeated.
#include <iostream>
#include <sstream>
#include <vector>

#include "daemon/ledger/invariant.hpp"
#include "proto/model/quantity.hpp"
#include "proto/system/environment.hpp"
#include "tests/simulation/episode.hpp"

namespace {

constexpr std::uint64_t default_steps = 500'000;
constexpr std::uint64_t often_enough = 50;

struct Subject {
  std::string_view name;
  void (*run_episode)(std::uint64_t, gb::sim::Progress&, std::ostream*);
  // A run of the default length that seldom meets one of these has stopped testing it.
  std::vector<const char*> expected_outcomes;
};

std::vector<Subject> subjects() {
  return {
      {"core",
       gb::sim::whole_core::run_episode,
       {"buffer kept over a restart",
        "deadlock",
        "driver failed",
        "figures exact",
        "asked to trim",
        "free memory counts credit",
        "granted after waiting",
        "guarantee owed",
        "journal compacted",
        "journal cut",
        "overcommitted",
        "paid from credit",
        "reservation reclaimed",
        "restored",
        "spilled",
        "timed_out",
        "waiter set aside",
        "overdue",
        "place kept over a restart",
        "queued job cancelled",
        "start foreseen",
        "job finished",
        "parked as idle",
        "parked for a higher priority",
        "parked in a deadlock",
        "parked over a restart",
        "parking called off",
        "woken",
        "write torn"}},
      {"ledger",
       gb::sim::ledger_only::run_episode,
       {"behind_queue", "deadlock", "driver failed", "granted after waiting", "granted at once", "never_fits",
        "no_room", "overdue", "queued behind another at max_reserve", "restarted", "spill planned"}}};
}

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): for the handler of a broken invariant
std::string repeat_with;
std::terminate_handler usual_termination = nullptr;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

// A run leaves the heap in another order than it found it, so this shows up whatever goes by addresses.
bool repeats_itself(const Subject& subject, std::uint64_t seed) {
  const auto story = [&] {
    gb::sim::Progress progress;
    std::ostringstream trace;
    subject.run_episode(seed, progress, &trace);
    return std::pair(std::move(trace).str(), progress.outcomes);
  };
  const auto first = story();
  return story() == first;
}

bool simulate(const Subject& subject, std::uint64_t seed, std::uint64_t steps, bool twice) {
  std::ostream* trace = gb::environment("GPUBUDGET_TRACE").empty() ? nullptr : &std::cout;
  gb::sim::Progress progress;
  std::uint64_t episodes = 0;
  usual_termination = std::set_terminate([] {
    std::cout << "to see how: " << repeat_with << '\n' << std::flush;
    usual_termination();
  });
  try {
    for (; progress.steps < steps; ++episodes) {
      repeat_with = "GPUBUDGET_SEED=" + std::to_string(seed + episodes) +
                    " GPUBUDGET_TRACE=1 gpubudget-simulate " + std::string(subject.name) + " 1";
      subject.run_episode(seed + episodes, progress, trace);
      gb::sim::require(!twice || repeats_itself(subject, seed + episodes), "a seed repeats its episode\n");
    }
  } catch (const std::exception& error) {
    std::cout << "broken after " << progress.steps << " steps: " << error.what()
              << "to see how: " << repeat_with << '\n';
    return false;
  }
  std::cout << progress.steps << " steps in " << episodes << " episodes from seed " << seed << '\n';
  for (const auto& [outcome, count] : progress.outcomes)
    std::cout << "  " << outcome << ": " << count << '\n';
  for (const char* outcome : subject.expected_outcomes) {
    if (steps < default_steps || progress.outcomes[outcome] >= often_enough) continue;
    std::cout << "this hardly came about: " << outcome << '\n';
    return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  gb::checks_invariants = true;
  const std::string seed = gb::environment("GPUBUDGET_SEED");
  const bool twice = argc == 4 && std::string_view(argv[3]) == "twice";
  for (const Subject& subject : subjects()) {
    if (argc < 2 || (argc > 3 && !twice) || subject.name != argv[1]) continue;
    return simulate(subject, seed.empty() ? 1 : gb::parse_count(seed, "a seed"),
                    argc > 2 ? gb::parse_count(argv[2], "a number of steps") : default_steps, twice)
               ? 0
               : 1;
  }
  std::cerr << "usage: gpubudget-simulate core|ledger [STEPS [twice]]\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
