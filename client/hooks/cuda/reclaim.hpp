// Giving back memory that this process is charged for and no longer uses, before an allocation is refused.
#pragma once

#include <atomic>

#include "client/hooks/core/placement.hpp"

namespace gb::hooks::cuda {

// Set once the process has a pool, a pending free or an exported descriptor. Until then there is nothing to
// reclaim, and a refusal is final at the first attempt.
inline constinit std::atomic<bool> may_hold_idle_memory{false};

// Refunds cuMemCreate memory whose last exported descriptor has been closed. We do not hook close(), so this
// is called whenever the answer matters. Memory that another process still holds then shows as unmanaged.
void refund_closed_exports() noexcept;

// Refunds closed exports, waits for pending frees, and trims the pools and the graph memory on that device.
void reclaim_idle_memory(const Placement& placement) noexcept;

}  // namespace gb::hooks::cuda
