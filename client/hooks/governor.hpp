// The core that every face shares: this process's session, and the charging and refunding of allocations.
// It comes into being at the first GPU call. It never aborts or throws, and prints only where a limit is
// not being applied as asked.
#pragma once

#include "client/hooks/fork_local.hpp"
#include "client/session/session.hpp"

namespace gb::hooks {

class Governor {
 public:
  Governor();

  // Null only if the process is out of memory.
  static Governor* get() noexcept {
    Governor* governor = instance.peek();
    return governor != nullptr ? governor : create();
  }
  // Null in a forked child that has made no GPU call of its own.
  static Governor* peek() noexcept { return instance.peek(); }

  // With no daemon there are no managed devices, and everything either passes or is refused.
  [[nodiscard]] bool refuses_all() const { return refuses_all_; }
  [[nodiscard]] const DeviceInfo* identify(const DeviceInfo& seen) const;
  [[nodiscard]] const DeviceInfo& device(DeviceIndex index) const { return *session_->device(index); }
  // Empty if the job may use any device.
  [[nodiscard]] DeviceSet job_devices() const {
    return session_ ? session_->welcome().job_devices : DeviceSet{};
  }
  [[nodiscard]] Bytes ceiling(DeviceIndex device) const { return session_->page().lines[device].ceiling(); }
  [[nodiscard]] Bytes available(DeviceIndex device) noexcept;

  enum class Attempt : std::uint8_t {
    one_buffer,  // the single-buffer limit applies
    bytes,
    trial,  // likewise, but it does not wait, and a refusal is not recorded
  };

  // On all of the devices or on none.
  [[nodiscard]] bool charge(DeviceSet devices, Bytes size, Attempt attempt) noexcept {
    DeviceSet charged;
    for (const DeviceIndex index : devices) {
      const DeviceInfo& info = device(index);
      const bool is_oversize = attempt == Attempt::one_buffer && size > info.max_alloc_bytes;
      if ((is_oversize || !session_->try_spend(index, info.cost(size))) && !ask(index, size, attempt)) {
        return_credit(charged, size);
        return false;
      }
      charged.insert(index);
    }
    if (tally_ != nullptr) tally_->add(size);
    return true;
  }

  void refund(DeviceSet devices, Bytes size) noexcept {
    if (tally_ != nullptr) tally_->remove(size);
    return_credit(devices, size);
  }

  // The steps of those two, for a face that remembers what it paid, or pays in parts for something that
  // grows. `cost` is what `size` costs on the device.
  [[nodiscard]] bool pay_from_credit(DeviceIndex device, Bytes cost) noexcept {
    return session_->try_spend(device, cost);
  }
  [[nodiscard]] bool pay(DeviceIndex device, Bytes size, Bytes cost, Attempt attempt) noexcept {
    return pay_from_credit(device, cost) || ask(device, size, attempt);
  }
  void pay_back(DeviceIndex device, Bytes cost) noexcept { session_->refund(device, cost); }
  // For the summary. An allocation that does not exist has size 0.
  void note_resize(Bytes from, Bytes to) noexcept {
    if (tally_ == nullptr || from == to) return;
    if (from != 0) tally_->remove(from);
    if (to != 0) tally_->add(to);
  }

  // The program has let go of something that the driver has not destroyed yet.
  void expect_refund() noexcept {
    if (refund_.load(std::memory_order_relaxed) != Refund::expected)
      refund_.store(Refund::expected, std::memory_order_relaxed);
  }
  void note_driver_failure() noexcept { tell({.driver_failed = true}); }
  void note_unmanaged(const std::string& device_name) noexcept;

 private:
  enum class Refund : std::uint8_t { none, expected, awaited };

  static Governor* create() noexcept;
  bool await_refund(DeviceIndex device, Bytes size);
  bool ask(DeviceIndex device, Bytes size, Attempt attempt) noexcept;
  bool spend(DeviceIndex device, Bytes size, Attempt attempt);
  void tell(const message::Notice& notice) noexcept;
  void return_credit(DeviceSet devices, Bytes size) noexcept {
    for (const DeviceIndex index : devices) session_->refund(index, device(index).cost(size));
  }

  static constinit ForkLocal<Governor> instance;

  std::unique_ptr<ClientSession> session_;
  Tally* tally_ = nullptr;
  bool refuses_all_ = false;
  std::atomic<Refund> refund_ = Refund::none;
  std::atomic<bool> noted_unmanaged_ = false;
  std::atomic<bool> warned_of_loss_ = false;
};

}  // namespace gb::hooks
