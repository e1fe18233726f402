// What one allocation has paid, and the order of paying, calling the driver and undoing.
#pragma once

#include "client/hooks/cuda/site.hpp"

namespace gb::hooks::cuda {

// Set once the process may hold bytes that make_room() could give back.
inline constinit std::atomic<bool> may_have_spare{false};

// Pays for what credit did not cover. Before a refusal, the process's idle memory is given back.
[[nodiscard, gnu::noinline]] inline bool pay_beyond_credit(const Site& site, Bytes size,
                                                           Bytes cost) noexcept {
  if (may_have_spare) {
    if (site.governor->pay(site.device, size, cost, Governor::Attempt::trial)) return true;
    make_room(site.device);
  }
  return site.governor->pay(site.device, size, cost, Governor::Attempt::bytes);
}

// Refunds when it is destroyed.
class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept : paid_(other.paid_) { other.paid_.governor = nullptr; }
  Charge& operator=(Charge&& other) noexcept {
    std::swap(paid_, other.paid_);
    return *this;
  }
  [[gnu::always_inline]] ~Charge() {
    if (paid_.governor == nullptr) return;
    paid_.governor->note_resize(paid_.size, 0);
    paid_.governor->pay_back(paid_.device, paid_.cost);
  }

  // Empty if it is refused.
  [[gnu::always_inline]] static Charge take(const Site& site, Bytes size) noexcept {
    Charge charge;
    if (site.refused) return charge;
    const Bytes cost = site.info->cost(size);
    if (site.governor->pay_from_credit(site.device, cost) || pay_beyond_credit(site, size, cost)) {
      site.governor->note_resize(0, size);
      charge.paid_ = {site.governor, site.device, size, cost};
    }
    return charge;
  }

  explicit operator bool() const { return paid_.governor != nullptr; }

 private:
  struct Paid {
    Governor* governor;
    DeviceIndex device;
    Bytes size;
    Bytes cost;
  };
  Paid paid_{};
};

// Charges and calls `create()`. If that succeeds `keep` gets the charge, and its status is the result.
template <class Create, class Keep>
[[gnu::always_inline]] inline Status charged(const Site& site, Bytes size, Create create, Keep keep) {
  if (size == 0) return create();
  if (site.passes()) return site.pass(create());
  Charge charge = Charge::take(site, size);
  if (!charge) return out_of_memory;
  const Status status = create();
  if (status == success) return keep(std::move(charge));
  if (status == out_of_memory) site.governor->note_driver_failure();
  return status;
}

// Our own bookkeeping can fail only for want of memory.
template <class Body>
Status or_out_of_memory(Body body) noexcept {
  try {
    return body();
  } catch (const std::exception&) {
    return out_of_memory;
  }
}

// For a value that cannot be recorded although its memory is there: staying charged is the safe side.
template <class T>
void never_destroy(T value) noexcept {
  alignas(T) std::array<std::byte, sizeof(T)> storage;
  new (storage.data()) T(std::move(value));
}

}  // namespace gb::hooks::cuda
