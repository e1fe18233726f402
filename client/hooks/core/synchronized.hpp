// The hooks' global tables: each is behind a lock of its own, and starts empty in a forked child.
// No such lock may be held across a call to the driver, which can block or call back into the hooks.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "client/hooks/core/fork_local.hpp"

namespace gb::hooks {

// The tables are locked for nanoseconds, twice in each allocation's life. Releasing this lock is a plain
// store, where a mutex needs a second atomic instruction.
class SpinLock {
 public:
  void lock() {
    for (int spins = 0; is_taken_.exchange(true, std::memory_order_acquire); ++spins) {
      // A sleep, unlike a yield, lets a holder of lower priority run. libc's would be a cancellation point.
      if (spins > max_spins) syscall(SYS_nanosleep, &short_sleep, nullptr);
    }
  }
  void unlock() { is_taken_.store(false, std::memory_order_release); }

 private:
  static constexpr int max_spins = 100;
  static constexpr timespec short_sleep{.tv_nsec = 1000};
  std::atomic<bool> is_taken_ = false;
};

template <class T>
class Synchronized {
 public:
  struct Unlock {
    SpinLock* mutex = nullptr;
    void operator()(T* /*value*/) const { mutex->unlock(); }
  };
  // A pointer to the value, which holds the lock.
  using Locked = std::unique_ptr<T, Unlock>;

  // Makes the value at its first use, and so may throw.
  Locked lock() { return lock(state_.get()); }
  // Null if this process has never called lock().
  Locked lock_if_exists() noexcept {
    State* state = state_.peek();
    return state != nullptr ? lock(*state) : Locked(nullptr, Unlock{nullptr});
  }

 private:
  struct State {
    SpinLock mutex;
    T value;
  };

  static Locked lock(State& state) {
    state.mutex.lock();
    return Locked(&state.value, Unlock{&state.mutex});
  }

  ForkLocal<State> state_;
};

// A map of values that are cheap to copy. Each operation takes the lock, and returns a copy.
template <class Key, class Value>
class SynchronizedMap : public Synchronized<std::map<Key, Value>> {
 public:
  using Node = std::map<Key, Value>::node_type;

  std::optional<Value> find(const Key& key) noexcept {
    const auto map = this->lock_if_exists();
    if (!map) return std::nullopt;
    const auto found = map->find(key);
    return found != map->end() ? std::optional(found->second) : std::nullopt;
  }

  // Returns the value that the key has afterwards, which is another thread's if that came first.
  Value try_insert(const Key& key, const Value& value) {
    return this->lock()->try_emplace(key, value).first->second;
  }

  // Empty if the key is not listed.
  Node extract(const Key& key) noexcept {
    const auto map = this->lock_if_exists();
    return map ? map->extract(key) : Node();
  }

  // Calls `visit(key, value)` with the lock released, so it may call the driver or change the map.
  template <class Visit>
  void for_each(Visit visit) noexcept {
    std::optional<Key> last;
    while (auto map = this->lock_if_exists()) {
      const auto next = last ? map->upper_bound(*last) : map->begin();
      if (next == map->end()) return;
      const auto [key, value] = *next;
      map.reset();
      visit(last.emplace(key), value);
    }
  }
};

}  // namespace gb::hooks
