// The charge for memory that the driver reserves in bulk and hands out itself: a stream-ordered pool, or the
// memory that all graphs on one device share. It follows the size that the driver says it has reserved.
//
// Only the driver knows how much an allocation will make a pool grow. So allocate() pays in advance for the
// least growth that is possible, makes the call, reads the new size, and pays the rest. If the rest is
// refused, it undoes the call. The program thus never gets memory that was not granted.
#pragma once

#include <mutex>
#include <optional>

#include "client/hooks/core/charge.hpp"
#include "client/hooks/cuda/devices.hpp"

namespace gb::hooks::cuda {

// Its destructor makes no call to the driver, and so may run in a stream's callback.
class PoolAccounting {
 public:
  // A null pool stands for the device's graph memory.
  PoolAccounting(const Api& api, Gpu gpu, Pool pool) : api_(&api), gpu_(gpu), pool_(pool) {}

  // These two create the object at its first use. Null if the device's memory is not charged.
  static std::shared_ptr<PoolAccounting> of_pool(const Api& api, Gpu gpu, Pool pool);
  static std::shared_ptr<PoolAccounting> of_graphs(const Api& api, Gpu gpu) {
    return of_pool(api, gpu, nullptr);
  }
  // Null for a pool that is not charged.
  static std::shared_ptr<PoolAccounting> find(Pool pool) noexcept;

  // `call()` takes `size` bytes from the pool in the order of `stream`, and `undo()` gives them back.
  // If the first attempt is refused, idle memory is reclaimed before the second and last.
  template <class Call, class Undo>
  Status allocate(Bytes size, Stream stream, Call call, Undo undo) {
    if (gpu_.placement->is_refused) return out_of_memory;
    for (const Attempt attempt : {Attempt::trial, Attempt::bytes}) {
      if (const Bytes advance = least_growth(size); pay_in_advance(advance, attempt)) {
        const Status status = call();
        if (status != success) {
          charge_growth(advance, 0, Attempt::trial);
          if (status == out_of_memory) gpu_.placement->client->note_driver_failure();
          return status;
        }
        if (charge_growth(advance, advance, attempt)) return success;
        undo();
      }
      synchronize_and_reclaim(stream);
    }
    return out_of_memory;
  }

  // Pays for growth outside allocate(). False if that is refused: the next allocate() then owes it.
  [[nodiscard]] bool charge_unplanned_growth() noexcept;
  // Refunds whatever the driver has released since the pool's size was last read.
  void refund_shrinkage() noexcept;
  // Makes the driver release all that is unused, and refunds it.
  void trim() noexcept;
  // Calls cuMemPoolDestroy. What is still allocated from the pool stays charged while this object lives.
  Status destroy(Next<Pool> next);

  [[nodiscard]] DeviceSet devices() const { return gpu_.placement->devices; }
  [[nodiscard]] bool has_memory() {
    const std::scoped_lock lock(mutex_);
    return reserved_ != 0;
  }
  [[nodiscard]] bool is_destroyed() const { return destroyed_; }

 private:
  Bytes least_growth(Bytes size) noexcept;
  bool pay_in_advance(Bytes advance, Attempt attempt) noexcept;
  // Ends an advance, and pays until the charge covers the pool. False if that is refused.
  bool charge_growth(Bytes advance, Bytes likely_growth, Attempt attempt) noexcept;
  void synchronize_and_reclaim(Stream stream) noexcept;

  // These two need the lock.
  [[nodiscard]] std::optional<Bytes> read_attribute(int attribute) const noexcept;
  // Reads the reserved size, refunds any excess, and returns the bytes that are not paid for yet. If the
  // driver does not answer, the pool is taken to have grown by `likely_growth`.
  Bytes reconcile(Bytes likely_growth = 0) noexcept;

  const Api* api_;
  Gpu gpu_;
  Pool pool_;
  std::mutex mutex_;  // never held while waiting for the daemon to grant memory
  Bytes reserved_ = 0;
  Charge charge_;
  Bytes advances_ = 0;  // the part of the charge that is for calls still under way
  std::atomic<bool> destroyed_ = false;
};

// Calls refund_shrinkage() on every pool of the process.
void refund_shrunken_pools() noexcept;

// The hook for any call in which the driver may release pool or graph memory.
template <class... A>
Status call_and_refund_pools(Next<A...> next, A...) {
  const Status status = next();
  refund_shrunken_pools();
  return status;
}

}  // namespace gb::hooks::cuda
