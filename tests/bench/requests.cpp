#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <gpubudget/gpubudget.hpp>
#include <thread>

#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

// Long enough for a waiter to reach the queue. Processors doze off meanwhile, so the baseline pauses too.
constexpr std::chrono::milliseconds pause(2);

// The least that a request can cost: a blocking read and write at each end.
class Echo {
 public:
  Echo() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    ours_ = Fd(ends[0]);
    const Fd theirs(ends[1]);
    if (fork() != 0) return;
    ours_ = {};
    while (read(theirs.get(), message_.data(), message_.size()) > 0 &&
           write(theirs.get(), message_.data(), message_.size()) > 0) {
    }
    _exit(0);
  }

  Seconds round_trip() {
    return time_of([&] {
      write_fully(ours_.get(), message_, "the echo");
      read_fully(ours_.get(), message_, "the echo");
    });
  }
  Seconds round_trip_after_a_pause() {
    std::this_thread::sleep_for(pause);
    return round_trip();
  }

 private:
  Fd ours_;
  std::array<std::byte, 12> message_{};
};

// A process cannot wait for itself, so the waiter is another, and says when it woke.
Seconds from_free_to_waiter(const gpubudget::Client& holder, test::Child& waiter) {
  gpubudget::Claim held = holder.declare(60 * mib).value();
  waiter.say("time-declare 60M 10000 0");
  std::this_thread::sleep_for(pause);
  const Seconds freed = now();
  held = {};
  return std::stod(waiter.hear()) / 1e9 - freed;
}

Seconds from_kill_to_refund(const Daemon& daemon, const gpubudget::Client& client) {
  test::Child victim = daemon.start({program("test-holder")});
  victim.ask("create 60M");
  return time_of([&] {
    victim.signal(SIGKILL);
    (void)client.declare(gpubudget::Request(60 * mib).wait()).value();
  });
}

Seconds admit_a_crowd() {
  const Daemon daemon({"--budget", "600M"});
  std::vector<test::Child> programs;
  programs.reserve(300);
  for (int i = 0; i < 300; ++i) programs.push_back(daemon.start({program("test-holder")}));
  for (test::Child& each : programs) each.ask("pid");
  return time_of([&] {
    for (const test::Child& each : programs) each.say("declare 2M");
    for (test::Child& each : programs) each.hear();
  });
}

}  // namespace

void requests() {
  report("300 programs connect and are admitted", "under 1 s", format_seconds(admit_a_crowd()));
  Echo echo;
  const Daemon daemon({"--budget", "100M"});
  const gpubudget::Client client(daemon.socket());
  test::Child other = daemon.start({program("test-holder")});
  other.ask("available");
  const auto bare = [&] { return median_of(500, [&] { return echo.round_trip(); }); };
  compare(
      "a request with no driver / a bare round trip", "at most 1.5x", 41,
      [&] { return median_of(500, [&] { return time_of([&] { (void)client.available(0); }); }); }, bare);
  compare(
      "one that is journalled / the same", "at most 1.5x", 41,
      [&] {
        return median_of(250, [&] { return time_of([&] { (void)client.reserve(2 * mib).value(); }) / 2; });
      },
      bare);
  compare(
      "from a free to the waiter running / a bare round trip", "at most 3x", 21,
      [&] { return median_of(50, [&] { return from_free_to_waiter(client, other); }); },
      [&] { return median_of(50, [&] { return echo.round_trip_after_a_pause(); }); });
  report("from SIGKILL to the bytes being granted again", "under 1 s",
         format_seconds(median_of(11, [&] { return from_kill_to_refund(daemon, client); })));
}

}  // namespace gb::bench
