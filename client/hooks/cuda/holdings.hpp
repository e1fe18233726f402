// What each live address or array keeps charged. A holding is taken out before the driver frees its key,
// which another thread may then be given, and is put back if the driver would not.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "client/hooks/cuda/charge.hpp"
#include "client/hooks/cuda/flat_table.hpp"

namespace gb::hooks::cuda {

class Reservoir;

// What dies with its context.
struct Holding {
  Charge charge;
  Context context = nullptr;
  std::uint64_t era = 0;
};

struct ArrayHolding : Holding {
  std::vector<std::shared_ptr<Charge>> mapped;  // physical memory behind a sparse or deferred array
};

// For what is mostly held for nanoseconds: a mutex's second atomic instruction would show in every
// allocation.
class BriefLock {
 public:
  void lock() {
    if (taken_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  // A sleep, unlike a yield, lets a holder of lower priority run. libc's is a cancellation point.
  [[gnu::noinline]] void wait() {
    constexpr int max_spins = 100;
    constexpr timespec moment{.tv_nsec = 1000};
    for (int spins = 0; taken_.exchange(true, std::memory_order_acquire); ++spins) {
      if (spins > max_spins) syscall(SYS_nanosleep, &moment, nullptr);
    }
  }

  std::atomic<bool> taken_ = false;
};

using Key = std::uint64_t;

template <class Value>
class Holdings {
 public:
  // If the key is listed already, that one went in a way that we do not see, and is refunded.
  [[gnu::always_inline]] void put(Key key, Value&& value) noexcept {
    try {
      State& state = state_.get();
      const std::scoped_lock lock(state.lock);
      state.table[key] = std::move(value);
    } catch (const std::exception&) {
      never_destroy(std::move(value));
    }
  }

  [[gnu::always_inline]] std::optional<Value> take(Key key) noexcept {
    State* state = state_.peek();
    if (state == nullptr) return std::nullopt;
    const std::scoped_lock lock(state->lock);
    auto* slot = state->table.find(key);
    if (slot == nullptr) return std::nullopt;
    return state->table.remove(*slot);
  }

  template <class Change>
  void change(Key key, Change change) {
    State* state = state_.peek();
    if (state == nullptr) return;
    const std::scoped_lock lock(state->lock);
    if (auto* slot = state->table.find(key)) change(slot->value);
  }

  void drop(Context context, std::uint64_t before_era) noexcept {
    State* state = state_.peek();
    if (state == nullptr) return;
    const std::scoped_lock lock(state->lock);
    state->table.remove_if(
        [&](const Holding& each) { return each.context == context && each.era < before_era; });
  }

 private:
  struct State {
    BriefLock lock;  // never held across a call to the driver
    FlatTable<Value> table;
  };
  ForkLocal<State> state_;
};

inline constinit Holdings<Holding> addresses;
inline constinit Holdings<ArrayHolding> arrays;
// A destroyed pool lasts as long as its allocations.
inline constinit Holdings<std::shared_ptr<Reservoir>> pooled;

inline Key key_of(Array array) {
  return reinterpret_cast<std::uintptr_t>(array);
}

}  // namespace gb::hooks::cuda
