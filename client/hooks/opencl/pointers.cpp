// Shared virtual memory and its vendors' forms. These have no destructor callback, so receipts are kept by
// address. One is taken out before the driver frees the address, which another thread may then be given.
#include <map>

#include "client/hooks/opencl/placement.hpp"

namespace gb::hooks::opencl {
namespace {

using Receipts = std::map<const void*, Receipt>;

struct Charged {
  std::mutex mutex;
  Receipts receipts;
};
constinit ForkLocal<Charged> charged_pointers;

Receipts take(std::span<void* const> pointers) {
  Receipts taken;
  if (Charged* state = charged_pointers.peek()) {
    const std::scoped_lock lock(state->mutex);
    for (const void* pointer : pointers) taken.insert(state->receipts.extract(pointer));
  }
  return taken;
}

// Refunds them if the driver did free them, and otherwise puts them back.
void settle(Receipts taken, bool freed) {
  if (freed) {
    for (const auto& [pointer, receipt] : taken) receipt.refund();
  } else if (Charged* state = charged_pointers.peek()) {
    const std::scoped_lock lock(state->mutex);
    state->receipts.merge(taken);
  }
}

template <class Allocate>
void* allocate_charged(const Placement& placement, Bytes size, cl_int* status, Allocate allocate) {
  return charged(placement, size, Governor::Attempt::one_buffer, CL_OUT_OF_RESOURCES, status, allocate,
                 [](const void* pointer, Receipt receipt) {
                   try {
                     Charged& state = charged_pointers.get();
                     const std::scoped_lock lock(state.mutex);
                     // If the address is listed already, that one went unseen, with its context.
                     std::exchange(state.receipts[pointer], receipt).refund();
                   } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays charged, which
                                                      // is the safe side
                   }
                 });
}

template <class Free>
cl_int free_charged(void* pointer, Free free) {
  Receipts taken = take({&pointer, 1});
  const cl_int status = free();
  settle(std::move(taken), status == CL_SUCCESS);
  return status;
}

void CL_CALLBACK on_freed(cl_event /*event*/, cl_int status, void* receipts) {
  const std::unique_ptr<Receipts> taken(static_cast<Receipts*>(receipts));
  settle(std::move(*taken), status == CL_COMPLETE);
}

}  // namespace

bool is_charged_pointer(const void* address) noexcept {
  Charged* state = charged_pointers.peek();
  if (state == nullptr) return false;
  const std::scoped_lock lock(state->mutex);
  const auto after = state->receipts.upper_bound(address);
  if (after == state->receipts.begin()) return false;
  const auto& [start, receipt] = *std::prev(after);
  return address < static_cast<const std::byte*>(start) + receipt.size();
}

void* svm_alloc(To<decltype(clSVMAlloc)> next, cl_context context, cl_svm_mem_flags flags, size_t size,
                cl_uint alignment) {
  return allocate_charged(placement_of(*next.api, context), size, nullptr, [&](cl_int* status) {
    if (status != nullptr) *status = CL_OUT_OF_RESOURCES;  // should it fail; it gives no reason
    return next(context, flags, size, alignment);
  });
}

void svm_free(To<decltype(clSVMFree)> next, cl_context context, void* pointer) {
  free_charged(pointer, [&] {
    next(context, pointer);
    return CL_SUCCESS;
  });
}

cl_int enqueue_svm_free(To<decltype(clEnqueueSVMFree)> next, cl_command_queue queue, cl_uint count,
                        void** pointers, SvmFreeCallback callback, void* data, cl_uint wait_count,
                        const cl_event* wait_list, cl_event* event) {
  if (Governor* governor = Governor::peek()) governor->expect_refund();
  // A callback does the freeing itself, perhaps at once, and through our other hook.
  if (callback != nullptr) inside_hook = false;
  if (callback != nullptr || pointers == nullptr)
    return next(queue, count, pointers, callback, data, wait_count, wait_list, event);

  std::unique_ptr<Receipts> taken(new (std::nothrow) Receipts);
  if (!taken) return CL_OUT_OF_HOST_MEMORY;
  *taken = take({pointers, count});
  cl_event done = nullptr;
  const cl_int status = next(queue, count, pointers, callback, data, wait_count, wait_list, &done);
  if (status != CL_SUCCESS) {
    settle(std::move(*taken), false);
    return status;
  }
  next->clSetEventCallback(done, CL_COMPLETE, on_freed, taken.release());
  if (event == nullptr) return next->clReleaseEvent(done);
  *event = done;
  return CL_SUCCESS;
}

void* alloc_intel(To<AllocIntel> next, cl_context context, cl_device_id device, const cl_ulong* properties,
                  size_t size, cl_uint alignment, cl_int* status) {
  return allocate_charged(
      device != nullptr ? placement_of(*next.api, device) : placement_of(*next.api, context), size, status,
      [&](cl_int* result) { return next(context, device, properties, size, alignment, result); });
}

cl_int free_intel(To<FreeIntel> next, cl_context context, void* pointer) {
  return free_charged(pointer, [&] { return next(context, pointer); });
}

void* alloc_khr(To<AllocKhr> next, cl_context context, const cl_ulong* properties, cl_uint type, size_t size,
                cl_int* status) {
  return allocate_charged(placement_of(*next.api, context), size, status,
                          [&](cl_int* result) { return next(context, properties, type, size, result); });
}

cl_int free_khr(To<FreeKhr> next, cl_context context, const cl_ulong* properties, cl_bitfield flags,
                void* pointer) {
  return free_charged(pointer, [&] { return next(context, properties, flags, pointer); });
}

}  // namespace gb::hooks::opencl
