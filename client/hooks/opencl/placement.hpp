// Which managed devices a context's allocations are charged to: all that it has, since a driver does not
// say where it will put them.
#pragma once

#include "client/hooks/governor.hpp"
#include "client/hooks/opencl/api.hpp"

namespace gb::hooks::opencl {

// There is one for each set of devices that a process uses, and it lasts for ever.
struct Placement {
  Governor* governor = nullptr;  // so that a forked child can tell its parent's from its own
  DeviceSet devices;
  Bytes max_alloc_bytes = unlimited;
  bool refused = false;  // nothing may be allocated: the daemon is missing, or we are out of memory
  bool unknown = false;  // the driver would not say, and will normally not allocate either
};

constexpr unsigned placement_bits = 12;
inline constinit std::array<Placement, std::size_t{1} << placement_bits> placements{};

// What an allocation was charged, in one word, so that a driver's callback can carry it. That leaves 4 PiB
// for the size.
class Receipt {
 public:
  Receipt() = default;
  Receipt(const Placement& placement, Bytes size)
      : word_(size << placement_bits | (&placement - placements.data())) {}
  explicit Receipt(void* token) : word_(reinterpret_cast<std::uintptr_t>(token)) {}

  [[nodiscard]] void* token() const { return std::bit_cast<void*>(word_); }
  [[nodiscard]] Bytes size() const { return word_ >> placement_bits; }
  void refund() const {
    const Placement& placement = placements[word_ % placements.size()];
    Governor* governor = Governor::peek();
    if (size() != 0 && governor != nullptr && governor == placement.governor)
      governor->refund(placement.devices, size());
  }

 private:
  std::uint64_t word_ = 0;
};

// Null if the daemon does not manage it. A sub-device is its parent.
const DeviceInfo* managed_device(const Api& api, cl_device_id device);
const Placement& placement_of(const Api& api, cl_device_id device) noexcept;
const Placement& look_up_placement(const Api& api, cl_context context) noexcept;

// A new context may have an old one's address, so each one makes every thread look again.
inline constinit std::atomic<std::uint64_t> contexts_created{0};

inline const Placement& placement_of(const Api& api, cl_context context) noexcept {
  struct Remembered {
    cl_context context;
    std::uint64_t contexts_created;
    const Placement* placement;
  };
  // A program with several devices may take their contexts in turn.
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::array<Remembered, 4> recent{};
  const std::uint64_t created = contexts_created.load(std::memory_order_relaxed);
  for (const Remembered& known : recent) {
    if (known.context == context && known.contexts_created == created && known.placement != nullptr &&
        known.placement->governor == Governor::peek()) [[likely]] {
      return *known.placement;
    }
  }
  const Placement& found = look_up_placement(api, context);
  std::ranges::rotate(recent, recent.end() - 1);
  recent.front() = {context, created, &found};
  return found;
}

// Charges, calls `create(&status)`, and undoes the charge if that fails; otherwise `keep` gets the object
// and the receipt. `refusal` is the status for a refusal that is not the single-buffer limit's.
template <class Create, class Keep>
[[gnu::always_inline]] inline auto charged(const Placement& placement, Bytes size, Governor::Attempt attempt,
                                           cl_int refusal, cl_int* status, Create create, Keep keep)
    -> decltype(create(status)) {
  decltype(create(status)) object = nullptr;
  if (size == 0 || (placement.devices.empty() && !placement.refused)) {
    object = create(status);
    if (placement.unknown && object != nullptr) warn_of_unplaced_memory();
    return object;
  }
  cl_int result = CL_SUCCESS;
  if (placement.refused || !placement.governor->charge(placement.devices, size, attempt)) {
    result = attempt == Governor::Attempt::one_buffer && size > placement.max_alloc_bytes
                 ? CL_INVALID_BUFFER_SIZE
                 : refusal;
  } else if (object = create(&result); object != nullptr) {
    keep(object, Receipt(placement, size));
  } else {
    placement.governor->refund(placement.devices, size);
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_RESOURCES ||
        result == CL_OUT_OF_HOST_MEMORY) {
      placement.governor->note_driver_failure();
    }
  }
  if (status != nullptr) *status = result;
  return object;
}

}  // namespace gb::hooks::opencl
