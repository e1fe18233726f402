// One object for each process, made at its first use. A forked child sees none, however it was forked and
// whatever locks were held, and makes its own. It is never destroyed: hooks are called during exit too.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "proto/system/handles.hpp"

namespace gb::hooks {

template <class T>
class ForkLocal {
 public:
  // Null if this process has not made one.
  [[nodiscard]] T* peek() const {
    Slot* slot = slot_.load(std::memory_order_acquire);
    return slot != nullptr ? slot->object.load(std::memory_order_acquire) : nullptr;
  }

  T& get() {
    T* object = peek();
    return object != nullptr ? *object : make();
  }

 private:
  // All zeros is its first state.
  struct Slot {
    std::atomic<T*> object;
    std::mutex making;
  };

  [[gnu::noinline]] T& make() {
    if (slot_.load() == nullptr) {
      auto page = std::make_unique<Mapping>(Mapping::wiped_on_fork(sizeof(Slot)));
      Slot* none = nullptr;
      if (slot_.compare_exchange_strong(none, &page->as<Slot>())) page_ = page.release();
    }
    Slot& slot = *slot_.load();
    const std::scoped_lock lock(slot.making);
    if (slot.object.load() == nullptr) slot.object = ever_made_ = new T;
    return *slot.object;
  }

  std::atomic<Slot*> slot_{};
  // Leak checkers do not look into the page.
  Mapping* page_ = nullptr;
  T* ever_made_ = nullptr;
};

}  // namespace gb::hooks
