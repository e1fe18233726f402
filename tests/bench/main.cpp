// gpubudget-bench [ledger|requests|hooks|buffers|transfers]...
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "kernels/opencl/discovery.hpp"
#include "proto/model/error.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {

std::string format_seconds(Seconds time) {
  if (time < 1e-6) return fmt::format("{:.0f} ns", time * 1e9);
  return time < 1e-3 ? fmt::format("{:.2f} us", time * 1e6) : fmt::format("{:.2f} ms", time * 1e3);
}

void report(const std::string& name, const std::string& target, const std::string& figure) {
  fmt::print("{:<66} {:<42} target: {}\n", name, figure, target);
  (void)std::fflush(stdout);
}

void compare(const std::string& name, const std::string& target, int turns,
             const std::function<Seconds()>& ours, const std::function<Seconds()>& baseline) {
  std::vector<Seconds> our_times;
  std::vector<Seconds> baseline_times;
  ours();
  baseline();
  for (int turn = 0; turn < turns; ++turn) {
    our_times.push_back(ours());
    baseline_times.push_back(baseline());
  }
  const Seconds a = percentile(our_times, 0.5);
  const Seconds b = percentile(baseline_times, 0.5);
  report(name, target,
         fmt::format("{:.3f}x the time ({} / {})", a / b, format_seconds(a), format_seconds(b)));
}

std::string program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Daemon::Daemon(const test::Words& options)
    : socket_(std::filesystem::temp_directory_path() / fmt::format("gpubudget-bench-{}", getpid())),
      process_(start(test::operator+({program("gpubudgetd"), "--device", "0"}, options))) {
  if (!test::eventually([&] { return std::filesystem::exists(socket_); }))
    throw Error(Cause::failed, process_.errors());
}

Daemon::~Daemon() {
  process_.signal(SIGTERM);
  try {
    process_.finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): then it is killed
  }
}

}  // namespace gb::bench

int main(int argc, char** argv) try {
  namespace bench = gb::bench;
  const gb::test::Words chosen(argv + 1, argv + argc);
  fmt::print("device: {}\n", gb::cl::discover().devices.at(0).name);
  for (const auto& [name, run] : {std::pair{"ledger", &bench::ledger},
                                  {"requests", &bench::requests},
                                  {"hooks", &bench::hooks},
                                  {"buffers", &bench::buffers},
                                  {"transfers", &bench::transfers}}) {
    if (chosen.empty() || std::ranges::find(chosen, name) != chosen.end()) run();
  }
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
