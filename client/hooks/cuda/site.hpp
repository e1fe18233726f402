// Where an allocation is charged. CUDA's ordinals are the process's own, so a device is matched to the
// daemon's by its UUID.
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
  bool unknown = false;  // the driver would not say, and will normally not allocate either

  [[nodiscard]] bool passes() const { return governor == nullptr && !refused; }
  // Takes the status of a call that was not charged.
  Status pass(Status status) const {
    if (unknown && status == success) warn_of_unplaced_memory();
    return status;
  }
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

}  // namespace gb::hooks::cuda
