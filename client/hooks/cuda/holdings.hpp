// What each live address or array keeps charged. A holding is taken out before the driver frees its key,
// which another thread may then be given, and is put back if the driver would not.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "client/hooks/cuda/flat_table.hpp"
#include "client/hooks/cuda/site.hpp"

namespace gb::hooks::cuda {

class Reservoir;

struct Holding {
  Charge charge;
  Context context = nullptr;  // the one that it dies with, if any
  std::uint64_t era = 0;
  std::shared_ptr<Reservoir> pool;              // a destroyed pool lasts as long as its allocations
  std::vector<std::shared_ptr<Charge>> mapped;  // physical memory behind a sparse or deferred array
};

// For what is held for nanoseconds: a mutex's second atomic instruction would show in every allocation.
class BriefLock {
 public:
  void lock() {
    for (int tries = 0; taken_.exchange(true, std::memory_order_acquire); ++tries) {
      // A sleep, unlike a yield, lets a holder of lower priority run.
      constexpr timespec moment{.tv_nsec = 1000};
      if (tries > 100) syscall(SYS_nanosleep, &moment, nullptr);  // libc's is a cancellation point
    }
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_ = false;
};

class Holdings {
 public:
  using Key = FlatTable<Holding>::Key;

  // If the key is listed already, that one went in a way that we do not see, and is refunded.
  [[gnu::always_inline]] void put(Key key, Holding&& holding) {
    const std::scoped_lock lock(lock_);
    table_[key] = std::move(holding);
  }

  [[gnu::always_inline]] std::optional<Holding> take(Key key) noexcept {
    const std::scoped_lock lock(lock_);
    auto* slot = table_.find(key);
    if (slot == nullptr) return std::nullopt;
    return table_.remove(*slot);
  }

  void add_mapped(Key key, const std::shared_ptr<Charge>& memory) noexcept {
    const std::scoped_lock lock(lock_);
    auto* slot = table_.find(key);
    if (slot == nullptr) return;
    std::vector<std::shared_ptr<Charge>>& mapped = slot->value.mapped;
    try {
      if (std::ranges::find(mapped, memory) == mapped.end()) mapped.push_back(memory);
    } catch (const std::exception&) {
      never_destroy(memory);
    }
  }

  void drop(Context context, std::uint64_t before_era) noexcept {
    const std::scoped_lock lock(lock_);
    table_.remove_if([&](const Holding& each) { return each.context == context && each.era < before_era; });
  }

 private:
  BriefLock lock_;  // never held across a call to the driver
  FlatTable<Holding> table_;
};

inline constinit ForkLocal<Holdings> addresses;
inline constinit ForkLocal<Holdings> arrays;

[[gnu::always_inline]] inline void keep(ForkLocal<Holdings>& holdings, Holdings::Key key,
                                        Holding&& holding) noexcept {
  try {
    holdings.get().put(key, std::move(holding));
  } catch (const std::exception&) {
    never_destroy(std::move(holding));
  }
}

[[gnu::always_inline]] inline std::optional<Holding> take(const ForkLocal<Holdings>& holdings,
                                                          Holdings::Key key) noexcept {
  Holdings* table = holdings.peek();
  return table != nullptr ? table->take(key) : std::nullopt;
}

inline Holdings::Key key_of(Array array) {
  return reinterpret_cast<std::uintptr_t>(array);
}

}  // namespace gb::hooks::cuda
