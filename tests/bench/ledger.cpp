#include "daemon/ledger/ledger.hpp"

#include <fmt/format.h>
#include <malloc.h>

#include <deque>

#include "tests/bench/bench.hpp"

namespace gb::bench {
namespace {

constexpr int operations = 20'000;

class Machine {
 public:
  explicit Machine(Bytes budget) { ledger.tree().set_budget(0, budget, budget); }

  PartyRef new_process() {
    return ledger.tree().open(Scope::process, 0, "process", ledger.tree().open(Scope::job, 0, "job", user_));
  }
  static Demand one_byte(PartyRef process) { return {std::move(process), Purpose::use, {{0, 1}}}; }
  Charge admit(const PartyRef& process) {
    return std::move(ledger.try_admit(one_byte(process)).value_or(Grant{}).charges.at(0));
  }

  Ledger ledger{std::vector<DeviceInfo>{{.type = DeviceType::cpu}}};

 private:
  PartyRef user_ = ledger.tree().open(Scope::user, 0, "user");
};

class WithClaims {
 public:
  WithClaims(std::size_t count, std::size_t per_process) {
    claims_.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (i % per_process == 0) processes_.push_back(machine_.new_process());
      claims_.push_back(machine_.admit(processes_.back()));
    }
  }

  Seconds admit_and_refund() {
    return time_of([&] {
             for (std::size_t i = 0; i < operations; ++i)
               machine_.admit(processes_[i * 7919 % processes_.size()]);
           }) /
           operations;
  }

 private:
  Machine machine_{gib};
  std::vector<PartyRef> processes_;
  std::vector<Charge> claims_;
};

// Each waiter is a job of its own, and the one that is served goes to the back again.
class WithWaiters {
 public:
  explicit WithWaiters(std::size_t count) : holder_(machine_.new_process()), held_(machine_.admit(holder_)) {
    for (std::size_t i = 0; i < count; ++i) enqueue(machine_.new_process());
  }

  Seconds serve() {
    return time_of([&] {
             for (int i = 0; i < operations; ++i) {
               held_ = {};
               held_ = std::move(machine_.ledger.serve_waiters().at(0).verdict->charges.at(0));
               enqueue(std::exchange(holder_, queue_.front()));
               queue_.pop_front();
             }
           }) /
           operations;
  }

 private:
  void enqueue(const PartyRef& process) {
    (void)*machine_.ledger.enqueue(Machine::one_byte(process));
    queue_.push_back(process);
  }

  Machine machine_{1};
  PartyRef holder_;
  Charge held_;
  std::deque<PartyRef> queue_;
};

std::size_t bytes_per_claim(std::size_t per_process) {
  constexpr std::size_t count = 100'000;
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::size_t before = heap();
  const WithClaims claims(count, per_process);
  return (heap() - before) / count;
}

}  // namespace

void ledger() {
  WithClaims many(100'000, 100);
  WithClaims few(1000, 100);
  compare(
      "admission: 100,000 live claims / 1,000", "at most 1.5x", 15, [&] { return many.admit_and_refund(); },
      [&] { return few.admit_and_refund(); });
  report("ledger for a claim: 100 to a job; a job for each", "at most 512 B",
         fmt::format("{} B; {} B", bytes_per_claim(100), bytes_per_claim(1)));
  WithWaiters crowd(10'000);
  WithWaiters handful(100);
  compare(
      "a grant from the queue: 10,000 waiters / 100", "at most 2x", 15, [&] { return crowd.serve(); },
      [&] { return handful.serve(); });
}

}  // namespace gb::bench
