// Costs that must not grow with what is stored, or must grow no faster than the queue.
#include <fmt/format.h>

#include <gpubudget/gpubudget.hpp>
#include <thread>

#include "proto/model/error.hpp"
#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

void expect_ok(const std::string& answer) {
  if (answer != "ok") throw Error(Cause::failed, "a holder answered: " + answer);
}

// A budget of 1 GiB, of which another process has reserved half, and idle spillable buffers in the other
// half.
class StockedDaemon {
 public:
  explicit StockedDaemon(int buffers) {
    expect_ok(reserver_.ask("reserve 512M"));
    buffers_.reserve(buffers);
    for (int i = 0; i < buffers; ++i)
      buffers_.push_back(client_.create(4 * kib, "", GPUBUDGET_BUFFER_SPILLABLE).value());
  }

  [[nodiscard]] Seconds refusal_of(Bytes size) const {
    return median_of(5, [&] {
      return time_of([&] {
        if (client_.reserve(size)) throw Error(Cause::failed, "a request that should be refused was granted");
      });
    });
  }

 private:
  Daemon daemon_{{"--budget", "1G", "--spill", "1G"}};
  test::Child reserver_ = daemon_.start({program("test-holder")});
  gpubudget::Client client_{daemon_.socket()};
  std::vector<gpubudget::Buffer> buffers_;
};

void refusals() {
  const StockedDaemon full(100'000);
  const StockedDaemon empty(0);
  const auto at_both = [&](const std::string& what, Bytes size) {
    compare(
        what + ": 100,000 spillable buffers / none", "about 1x", 11, [&] { return full.refusal_of(size); },
        [&] { return empty.refusal_of(size); });
  };
  at_both("refused, can never fit", 2 * gib);
  at_both("refused, spilling is not enough", 600 * mib);
}

// Processes that each hold 1 MiB and wait for half of the budget, which one more process keeps from them.
// Only one at a time can have that much, so they are served one by one, each when the last has freed it.
class Waiters {
 public:
  explicit Waiters(int count) {
    waiters_.reserve(count);
    for (int i = 0; i < count; ++i) waiters_.push_back(daemon_.start({program("test-holder")}));
  }

  // These two return the daemon's CPU time.
  Seconds queue() {
    expect_ok(blocker_.ask("reserve 1600M"));
    for (test::Child& waiter : waiters_) expect_ok(waiter.ask("declare 1M"));
    const Seconds before = cpu_time_of(daemon_.pid());
    for (const test::Child& waiter : waiters_) {
      waiter.say("reserve 1536M 3600000\ndrop");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));  // they arrive one by one too
    }
    while (queued() != waiters_.size()) {
      for (test::Child& waiter : waiters_) {
        if (waiter.has_spoken()) throw Error(Cause::failed, "a waiter did not wait: " + waiter.hear());
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
    }
    return cpu_time_of(daemon_.pid()) - before;
  }
  Seconds serve() {
    const Seconds before = cpu_time_of(daemon_.pid());
    expect_ok(blocker_.ask("drop"));
    for (test::Child& waiter : waiters_) {
      expect_ok(waiter.hear());
      expect_ok(waiter.hear());
    }
    return cpu_time_of(daemon_.pid()) - before;
  }

  [[nodiscard]] Seconds time_of_a_bystanders(
      const std::function<void(const gpubudget::Client&)>& request) const {
    return median_of(21, [&] { return time_of([&] { request(bystander_); }); });
  }

 private:
  [[nodiscard]] std::size_t queued() const {
    const std::string report = daemon_.start({program("gpubudget"), "status", "--json"}).finish().out;
    const std::string key = "\"waited_ms\"";
    std::size_t count = 0;
    for (std::size_t at = report.find(key); at != std::string::npos; at = report.find(key, at + 1)) ++count;
    return count;
  }

  Daemon daemon_{{"--budget", "3G"}};
  test::Child blocker_ = daemon_.start({program("test-holder")});
  gpubudget::Client bystander_{daemon_.socket()};
  gpubudget::Claim bystanders_reservation_ = bystander_.reserve(16 * mib).value();
  std::vector<test::Child> waiters_;
};

void waiters() {
  Waiters many(1000);
  Waiters few(100);
  const auto queue_and_serve = [](Waiters& crowd) {
    const Seconds queueing = crowd.queue();
    return queueing + crowd.serve();
  };
  compare(
      "daemon CPU to queue and serve: 1,000 waiters / 100", "about 10x", 3,
      [&] { return queue_and_serve(many); }, [&] { return queue_and_serve(few); });

  many.queue();
  few.queue();
  const auto at_both = [&](const std::string& what, const std::string& target,
                           const std::function<void(const gpubudget::Client&)>& request) {
    compare(
        what + ": beside 1,000 waiters / 100", target, 9, [&] { return many.time_of_a_bystanders(request); },
        [&] { return few.time_of_a_bystanders(request); });
  };
  at_both("a buffer from a reservation, and its free", "about 1x",
          [](const gpubudget::Client& client) { (void)client.create(4 * kib).value(); });
  // It reads every holder's credit page.
  at_both("what is available", "at most 10x",
          [](const gpubudget::Client& client) { (void)client.available(0); });
}

}  // namespace

void stress() {
  refusals();
  waiters();
}

}  // namespace gb::bench
