#include <sys/epoll.h>
#include <sys/mman.h>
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
  // The least that a journalled one can: its server waits for any of its clients, and appends to a file.
  enum class Kind : std::uint8_t { bare, journalled };

  explicit Echo(Kind kind) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    ours_ = Fd(ends[0]);
    const Fd theirs(ends[1]);
    if (fork() != 0) return;
    ours_ = {};
    serve(theirs.get(), kind == Kind::journalled);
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
  void serve(int socket, bool is_journalled) {
    const Fd journal(memfd_create("journal", 0));
    const Fd clients(epoll_create1(0));
    epoll_event event{.events = EPOLLIN};
    epoll_ctl(clients.get(), EPOLL_CTL_ADD, socket, &event);
    const std::array<std::byte, 36> record{};  // between a reservation's and its erasure's
    while (true) {
      if (is_journalled) epoll_wait(clients.get(), &event, 1, -1);
      if (read(socket, message_.data(), message_.size()) <= 0) return;
      if (is_journalled) write_fully(journal.get(), record, "the journal");
      write_fully(socket, message_, "the echo");
    }
  }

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
  report("300 programs connect and are admitted", "under 1 s", format_seconds(median_of(7, admit_a_crowd)));
  Echo echo(Echo::Kind::bare);
  Echo journalled(Echo::Kind::journalled);
  const Daemon daemon({"--budget", "100M"});
  const gpubudget::Client client(daemon.socket());
  test::Child other = daemon.start({program("test-holder")});
  other.ask("available");
  const auto bare = [&] { return median_of(500, [&] { return echo.round_trip(); }); };
  compare(
      "a request with no driver / a bare round trip", "at most 1.5x", 41,
      [&] { return median_of(500, [&] { return time_of([&] { (void)client.available(0); }); }); }, bare);
  const auto reserve_or_release = [&] {
    return median_of(250, [&] { return time_of([&] { (void)client.reserve(2 * mib).value(); }) / 2; });
  };
  const auto floor = [&] { return median_of(500, [&] { return journalled.round_trip(); }); };
  compare("one that is journalled / the same", "none", 41, reserve_or_release, bare);
  compare("  the floor: an echo behind epoll that appends to a file / the same", "none", 41, floor, bare);
  compare("one that is journalled / its floor", "at most 1.15x", 101, reserve_or_release, floor);
  compare(
      "from a free to the waiter running / a bare round trip", "at most 3x", 21,
      [&] { return median_of(50, [&] { return from_free_to_waiter(client, other); }); },
      [&] { return median_of(50, [&] { return echo.round_trip_after_a_pause(); }); });
  report("from SIGKILL to the bytes being granted again", "under 1 s",
         format_seconds(median_of(11, [&] { return from_kill_to_refund(daemon, client); })));
}

}  // namespace gb::bench
