// The steps of every CUDA allocation of a known size: charge, call the driver, and report a refusal in CUDA's
// terms. Pools and graphs, whose growth only the driver knows, are in pool_accounting.hpp.
#pragma once

#include "client/hooks/core/charge.hpp"
#include "client/hooks/cuda/devices.hpp"
#include "client/hooks/cuda/reclaim.hpp"

namespace gb::hooks::cuda {

// Empty if it is refused. Before a refusal, the process gives back the memory that it holds and does not use.
[[gnu::always_inline]] inline Charge take_charge(const Placement& placement, Bytes size) noexcept {
  if (may_hold_idle_memory.load(std::memory_order_relaxed)) {
    if (Charge charge = Charge::take(placement, size, Attempt::trial)) return charge;
    reclaim_idle_memory(placement);
  }
  return Charge::take(placement, size, Attempt::bytes);
}

// Takes and returns the status of an allocation that was not charged.
inline Status pass_through(const Placement& placement, Status status) {
  if (placement.is_unknown && status == success) warn_of_unknown_device();
  return status;
}

// Charges and calls `create()`. If that succeeds, `keep(charge)` stores the charge and gives the result.
template <class Create, class Keep>
[[gnu::always_inline]] inline Status charge_and_create(const Placement& placement, Bytes size, Create create,
                                                       Keep keep) {
  if (size == 0) return create();
  if (placement.is_exempt()) return pass_through(placement, create());
  Charge charge = take_charge(placement, size);
  if (!charge) return out_of_memory;
  const Status status = create();
  if (status == success) return keep(std::move(charge));
  if (status == out_of_memory) placement.client->note_driver_failure();
  return status;
}

}  // namespace gb::hooks::cuda
