// A global object that each process has for itself, made at its first use.
//
// The pointer to it lives in a page that the kernel zeroes in a forked child (MADV_WIPEONFORK). A child thus
// makes its own, however it was forked and whatever locks were held at the time. The object is never
// destroyed, because hooks are called during exit too.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "client/session/call_guard.hpp"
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
  // It is never constructed: a zeroed page is a null pointer and an unlocked mutex.
  struct Slot {
    std::atomic<T*> object;
    std::mutex making;
  };

  [[gnu::noinline]] T& make() {
    const CallGuard guard;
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
  // These only keep the objects reachable for leak checkers, which do not scan the page.
  Mapping* page_ = nullptr;
  T* ever_made_ = nullptr;
};

}  // namespace gb::hooks
