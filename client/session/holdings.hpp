// What a session holds by its own count, which it tells a new daemon. The journal may have more: a grant
// whose reply was lost. So that both sides agree, a reply counts only if no resuming has begun since its
// connection was made; each resuming starts a new epoch.
#pragma once

#include <array>
#include <mutex>
#include <set>

#include "client/session/messages.hpp"
#include "proto/wire/credit_page.hpp"

namespace gb {

class Holdings {
 public:
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }

  // These throw Cause::no_daemon for a reply from an earlier epoch, and the request must be repeated.
  void add_spent(std::uint64_t epoch, DeviceIndex device, Bytes cost) {
    const auto lock = lock_in(epoch);
    credit_.at(device) += cost;
  }
  void add_handle(std::uint64_t epoch, std::uint64_t handle) {
    const auto lock = lock_in(epoch);
    handles_.insert(handle);
  }

  void drop_handle(std::uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    handles_.erase(handle);
  }
  // For one that is dropped, when the daemon could not be told.
  void owe_close(std::uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    owed_closes_.push_back(handle);
  }
  [[nodiscard]] std::vector<std::uint64_t> take_owed_closes() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(owed_closes_, {});
  }
  [[nodiscard]] bool has_handle(std::uint64_t handle) {
    const std::scoped_lock lock(mutex_);
    return handles_.contains(handle);
  }

  message::Resume begin_epoch(const CreditPage& page) {
    const std::scoped_lock lock(mutex_);
    ++epoch_;
    message::Resume resume;
    for (DeviceIndex device = 0; device < max_devices; ++device) {
      if (const Bytes bytes = credit_.at(device) + page.lines.at(device).net_deposits(); bytes != 0)
        resume.value.push_back({device, bytes});
    }
    return resume;
  }

  // Once no thread can reach the old page. The new daemon has counted all as spent, so what is not is a
  // refund.
  void carry_over(const CreditPage& old, CreditPage& page) {
    const std::scoped_lock lock(mutex_);
    for (DeviceIndex device = 0; device < max_devices; ++device) {
      credit_.at(device) += old.lines.at(device).net_deposits();
      (void)page.lines.at(device).refund(old.lines.at(device).unspent());
    }
    page.tally.add(old.tally);
  }

 private:
  std::unique_lock<std::mutex> lock_in(std::uint64_t epoch) {
    std::unique_lock lock(mutex_);
    if (epoch != epoch_) throw Error(Cause::no_daemon, "the daemon has been restarted");
    return lock;
  }

  std::mutex mutex_;
  std::atomic<std::uint64_t> epoch_ = 0;
  std::array<Bytes, max_devices> credit_{};  // all but the page's net deposits
  std::set<std::uint64_t> handles_;
  std::vector<std::uint64_t> owed_closes_;
};

}  // namespace gb
