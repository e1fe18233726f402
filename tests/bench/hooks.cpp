#include <fmt/format.h>

#include "proto/model/error.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

using test::operator+;  // NOLINT(misc-unused-using-decls): it is used

Seconds create_and_release(test::Child& guest, int threads, bool with_callback = false) {
  constexpr int total = 40'000;
  return time_of([&] {
           if (guest.ask(fmt::format("cycle 1M {} {} {:d}", total / threads, threads, with_callback)) != "0")
             throw Error(Cause::failed, "an allocation failed");
         }) /
         total;
}

// Less what it shares with other processes, such as the drivers' code.
double private_kib(test::Child& guest) {
  const std::string rollup = read_file("/proc/" + guest.ask("pid") + "/smaps_rollup", mib).value_or("");
  double total = 0;
  for (const std::string key : {"Private_Clean:", "Private_Dirty:"})
    total += std::stod(rollup.substr(rollup.find(key) + key.size()));
  return total;
}

}  // namespace

void hooks() {
  const Daemon daemon({"--budget", "1G"});
  const test::Words run{program("gpubudget"), "run", "--limit", "512M", "--"};
  test::Child governed = daemon.start(run + test::Words{program("test-guest")});
  test::Child bare = daemon.start({program("test-guest")});
  governed.ask("cycle 1M 1");
  bare.ask("cycle 1M 1");
  report("memory that the hooks add to a program", "at most 2 MiB",
         fmt::format("{:.0f} KiB", private_kib(governed) - private_kib(bare)));
  for (const int threads : {1, 8}) {
    compare(
        fmt::format("untouched create and release, {} thread(s): governed / bare", threads),
        "at most 1.4x (PoCL), 1.1x (GPU)", 31, [&] { return create_and_release(governed, threads); },
        [&] { return create_and_release(bare, threads); });
    compare(
        "  the floor: bare with an empty destructor callback / bare", "none", 31,
        [&] { return create_and_release(bare, threads, true); },
        [&] { return create_and_release(bare, threads); });
  }
  compare(
      "run -- true / true", "at most 5 ms more", 101,
      [&] { return time_of([&] { daemon.start(run + test::Words{"true"}).finish(); }); },
      [&] { return time_of([&] { daemon.start({"true"}).finish(); }); });
}

}  // namespace gb::bench
