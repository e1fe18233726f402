// A context takes its plain allocations and arrays with it. Physical memory and pools outlive it.
#include "client/hooks/cuda/holdings.hpp"

namespace gb::hooks::cuda {
namespace {

template <class End, class HasEnded>
Status end_context(Context context, End end, HasEnded has_ended) {
  forget_streams();  // its own go with it
  const std::uint64_t era = ++context_era;
  const Status status = end();
  ++context_era;
  if (status != success || context == nullptr || !has_ended()) return status;
  addresses.drop(context, era);
  arrays.drop(context, era);
  refund_shrinkage();
  return status;
}

bool has_primary_context(const Api& api, Device device) {
  unsigned flags = 0;
  int active = 0;
  return api.cuDevicePrimaryCtxGetState(device, &flags, &active) == success && active != 0;
}

// Asked of the driver, since a runtime can get it by ways that have no name.
Context primary_context(const Api& api, Device device) {
  Context context = nullptr;
  if (Governor::peek() != nullptr && has_primary_context(api, device) &&
      api.cuDevicePrimaryCtxRetain(&context, device) == success) {
    api.cuDevicePrimaryCtxRelease_v2(device);
  }
  return context;
}

}  // namespace

Status destroy_context(To<Context> next, Context context) {
  return end_context(context, [&] { return next(context); }, [] { return true; });
}

// It must be current to be detached, and stays so unless that was its last user.
Status detach_context(To<Context> next, Context context) {
  return end_context(
      context, [&] { return next(context); },
      [&] {
        Context now = nullptr;
        return next->cuCtxGetCurrent(&now) == success && now != context;
      });
}

// What was allocated in it belongs to the primary context, and stays.
Status destroy_green_context(To<void*> next, void* context) {
  return end_context(nullptr, [&] { return next(context); }, [] { return false; });
}

Status release_primary_context(To<Device> next, Device device) {
  return end_context(
      primary_context(*next.api, device), [&] { return next(device); },
      [&] { return !has_primary_context(*next.api, device); });
}

Status reset_primary_context(To<Device> next, Device device) {
  return end_context(primary_context(*next.api, device), [&] { return next(device); }, [] { return true; });
}

}  // namespace gb::hooks::cuda
