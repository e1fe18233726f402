// Memory that the driver takes in bulk and hands out itself: a stream-ordered pool, or what a device's
// graphs share. It is charged by what the driver says it has reserved. Only the driver knows beforehand
// how much that will be, so we pay the least that it can be, let it act, and then pay the rest or undo.
#pragma once

#include "client/hooks/cuda/charge.hpp"

namespace gb::hooks::cuda {

class Reservoir {
 public:
  // With no pool, it is the graphs'.
  Reservoir(const Api& api, const Site& site, Pool pool) : api_(&api), site_(site), pool_(pool) {}
  Reservoir(const Reservoir&) = delete;
  Reservoir& operator=(const Reservoir&) = delete;
  // It makes no call to the driver, and so may run in a stream's callback.
  ~Reservoir();

  // These make it if it is new. Null if its device is not managed.
  static std::shared_ptr<Reservoir> of_pool(const Api& api, const Site& site, Pool pool);
  static std::shared_ptr<Reservoir> of_graphs(const Api& api, const Site& site);
  // Null for a pool that is not charged.
  static std::shared_ptr<Reservoir> find(Pool pool) noexcept;

  // `act()` needs `size` bytes of it, in the order of `stream`, and `undo()` gives them up again.
  // Before a refusal pending frees are waited for, and everything idle is given back.
  template <class Act, class Undo>
  Status draw(Bytes size, Stream stream, Act act, Undo undo) {
    if (site_.refused) return out_of_memory;
    for (const Attempt attempt : {Attempt::trial, Attempt::bytes}) {
      if (const Bytes advance = least_growth(size); pay_ahead(advance, attempt)) {
        const Status status = act();
        const bool acted = status == success;
        if (settle(advance, acted ? advance : 0, acted ? attempt : Attempt::trial) || !acted) {
          if (status == out_of_memory) site_.governor->note_driver_failure();
          return status;
        }
        undo();
      }
      drain(stream);
    }
    return out_of_memory;
  }

  // Pays for growth that came unasked. False if that was refused; the next draw must then pay it.
  [[nodiscard]] bool catch_up() noexcept;
  // Refunds what the driver has given back.
  void shrink() noexcept;
  void trim() noexcept;
  Status destroy(To<Pool> next);

  [[nodiscard]] bool is_on(DeviceIndex device) const { return !site_.refused && site_.device == device; }
  [[nodiscard]] bool has_memory() {
    const std::scoped_lock lock(mutex_);
    return reserved_ != 0;
  }
  [[nodiscard]] bool is_destroyed() const { return destroyed_; }

 private:
  using Attempt = Governor::Attempt;

  Bytes least_growth(Bytes size) noexcept;
  bool pay_ahead(Bytes advance, Attempt attempt) noexcept;
  bool settle(Bytes advance, Bytes likely_growth, Attempt attempt) noexcept;
  void drain(Stream stream) noexcept;
  // These need the lock. The second returns what is reserved and not paid for, and goes by the likely
  // growth if the driver will not say.
  [[nodiscard]] std::optional<Bytes> read(int attribute) const noexcept;
  Bytes reconcile(Bytes likely_growth = 0) noexcept;

  const Api* api_;
  Site site_;
  Pool pool_;
  std::mutex mutex_;  // never held while waiting for memory
  Bytes reserved_ = 0;
  Bytes paid_ = 0;
  Bytes advanced_ = 0;  // the part of paid_ that is for calls still under way
  std::atomic<bool> destroyed_ = false;
};

// Our calls must not spoil a capture that the program has under way on another stream.
class Relaxed {
 public:
  explicit Relaxed(const Api& api) : api_(&api) { api_->cuThreadExchangeStreamCaptureMode(&mode_); }
  Relaxed(const Relaxed&) = delete;
  Relaxed& operator=(const Relaxed&) = delete;
  ~Relaxed() { api_->cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Api* api_;
  int mode_ = relaxed_capture;
};

// The driver calls nothing back once its context has failed, and the value then stays until the process ends.
template <class Value>
void drop_when_reached(const Api& api, Stream stream, Value value) {
  auto* later = new (std::nothrow) Value(std::move(value));
  if (later == nullptr) return;
  const auto drop = [](void* reached) { delete static_cast<Value*>(reached); };
  Governor::peek()->expect_refund();
  if (api.cuLaunchHostFunc(stream, drop, later) != success) drop(later);
}

// streams.cpp
void keep_until_frees_are_done(const std::shared_ptr<Reservoir>& pool) noexcept;

// What a capturing stream is told to allocate is only written into a graph.
inline bool is_capturing(const Api& api, Stream stream) {
  int state = not_capturing;
  return api.cuStreamIsCapturing(stream, &state) == success && state != not_capturing;
}

}  // namespace gb::hooks::cuda
