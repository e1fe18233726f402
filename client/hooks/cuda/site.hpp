// Where an allocation is charged, and the charge. CUDA's ordinals are the process's own, so a device is
// matched to the daemon's by its UUID.
#pragma once

#include <optional>

#include "client/hooks/cuda/api.hpp"
#include "client/hooks/governor.hpp"

namespace gb::hooks::cuda {

struct Site {
  Governor* governor = nullptr;  // null unless the daemon manages the device
  const DeviceInfo* info = nullptr;
  DeviceIndex device = 0;
  Device ordinal = 0;
  bool refused = false;  // nothing may be allocated: the daemon is missing, or we are out of memory

  [[nodiscard]] bool passes() const { return governor == nullptr && !refused; }
};

// Null if the daemon does not manage it.
const DeviceInfo* managed_device(const Api& api, Device ordinal) noexcept;
Site site_of(const Api& api, Device ordinal) noexcept;
Site site_of(const Api& api, Location location) noexcept;
Site site_of(const Api& api, Stream stream) noexcept;

// A new context may have an old one's address. This moves on around the end of each, which makes every
// thread look again, and tells the old one's allocations from the new one's.
inline constinit std::atomic<std::uint64_t> context_era{0};

struct Current {
  Context context = nullptr;
  std::uint64_t era = 0;
  Site site;
};
Current look_up_current(const Api& api, Context context) noexcept;

// The calling thread's context. With none, the site passes, and the driver will say what is wrong.
[[gnu::always_inline]] inline const Current& current(const Api& api) noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Current last{};
  Context context = nullptr;
  api.cuCtxGetCurrent(&context);
  if (last.context != context || last.era != context_era.load(std::memory_order_relaxed) ||
      last.site.governor == nullptr || last.site.governor != Governor::peek()) [[unlikely]] {
    last = look_up_current(api, context);
  }
  return last;
}

// Set once the process may hold bytes that make_room() could give back.
inline constinit std::atomic<bool> may_have_spare{false};
void make_room(DeviceIndex device) noexcept;

// Pays for what credit did not cover. Before a refusal, the process's idle memory is given back.
[[nodiscard]] bool pay_beyond_credit(const Site& site, Bytes size, Bytes cost) noexcept;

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
  if (size == 0 || site.passes()) return create();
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
