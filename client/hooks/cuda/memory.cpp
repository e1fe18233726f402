// Memory that is known by its address, and the sizes that a program sees.
#include "client/hooks/cuda/holdings.hpp"
#include "client/hooks/cuda/reservoir.hpp"

namespace gb::hooks::cuda {
namespace {

constexpr Bytes usual_pitch_alignment = 512;

template <class Size>
void clamp(Size* value, Bytes ceiling) {
  if (value != nullptr) *value = static_cast<Size>(std::min<Bytes>(*value, ceiling));
}

template <class Pointer, class Allocate>
[[gnu::always_inline]] inline Status allocate_here(const Api& api, const Pointer* address, Bytes size,
                                                   Allocate allocate) {
  const Current& here = current(api);
  return charged(here.site, size, allocate, [&](Charge&& charge) {
    keep(addresses, *address, {std::move(charge), here.context, here.era});
    return success;
  });
}

void drop_when_reached(const Api& api, Stream stream, Holding holding) {
  auto* later = new (std::nothrow) Holding(std::move(holding));
  if (later == nullptr) return;
  const auto drop = [](void* reached) { delete static_cast<Holding*>(reached); };
  Governor::peek()->expect_refund();
  if (api.cuLaunchHostFunc(stream, drop, later) != success) drop(later);
}

}  // namespace

template <class Size>
Status total_memory(To<Size*, Device> next, Size* total, Device device) {
  const Status status = next(total, device);
  if (const DeviceInfo* managed = status == success ? managed_device(*next.api, device) : nullptr)
    clamp(total, Governor::get()->ceiling(managed->index));
  return status;
}

template <class Size>
Status memory_info(To<Size*, Size*> next, Size* free, Size* total) {
  const Status status = next(free, total);
  Device device = 0;
  if (status != success || next->cuCtxGetDevice(&device) != success) return status;
  if (const DeviceInfo* managed = managed_device(*next.api, device)) {
    refund_shrinkage();
    refund_closed_exports();
    clamp(total, Governor::get()->ceiling(managed->index));
    clamp(free, Governor::get()->available(managed->index));
  }
  return status;
}

template <class Pointer, class Size>
Status allocate(To<Pointer*, Size> next, Pointer* address, Size size) {
  return allocate_here(*next.api, address, size, [&] { return next(address, size); });
}

// All of it counts against the current device, wherever its pages are at the moment.
Status allocate_managed(To<Address*, std::size_t, unsigned> next, Address* address, std::size_t size,
                        unsigned flags) {
  return allocate_here(*next.api, address, size, [&] { return next(address, size, flags); });
}

template <class Pointer, class Size>
Status allocate_pitched(To<Pointer*, Size*, Size, Size, unsigned> next, Pointer* address, Size* pitch,
                        Size width, Size height, unsigned element_bytes) {
  const Current& here = current(*next.api);
  const Bytes expected = saturating_mul(round_up(width, usual_pitch_alignment), height);
  return charged(
      here.site, expected, [&] { return next(address, pitch, width, height, element_bytes); },
      [&](Charge&& charge) {
        if (const Bytes size = saturating_mul(*pitch, height); size != expected) {
          charge = Charge();
          charge = Charge::take(here.site, size);
        }
        if (!charge) {
          next->cuMemFree_v2(std::exchange(*address, 0));
          return out_of_memory;
        }
        keep(addresses, *address, {std::move(charge), here.context, here.era});
        return success;
      });
}

template <class Pointer>
Status free_memory(To<Pointer> next, Pointer address) {
  std::optional<Holding> holding = take(addresses, address);
  const Status status = next(address);
  if (!holding) return status;
  if (status != success) {
    keep(addresses, address, std::move(*holding));
  } else if (holding->pool) {
    holding->pool->shrink();
  }
  return status;
}

template <Null Default>
Status free_in_order(To<Address, Stream> next, Address address, Stream stream) {
  std::optional<Holding> holding = take(addresses, address);
  const Status status = next(address, stream);
  if (!holding) return status;
  if (status != success) {
    keep(addresses, address, std::move(*holding));
  } else if (holding->pool && !holding->pool->is_destroyed()) {  // it only refills its pool
    note_free(*next.api, spell_out(stream, Default));
  } else {
    drop_when_reached(*next.api, spell_out(stream, Default), std::move(*holding));
  }
  return status;
}

template Status total_memory(To<unsigned*, Device>, unsigned*, Device);
template Status total_memory(To<std::size_t*, Device>, std::size_t*, Device);
template Status memory_info(To<unsigned*, unsigned*>, unsigned*, unsigned*);
template Status memory_info(To<std::size_t*, std::size_t*>, std::size_t*, std::size_t*);
template Status allocate(To<unsigned*, unsigned>, unsigned*, unsigned);
template Status allocate(To<Address*, std::size_t>, Address*, std::size_t);
template Status allocate_pitched(To<unsigned*, unsigned*, unsigned, unsigned, unsigned>, unsigned*, unsigned*,
                                 unsigned, unsigned, unsigned);
template Status allocate_pitched(To<Address*, std::size_t*, std::size_t, std::size_t, unsigned>, Address*,
                                 std::size_t*, std::size_t, std::size_t, unsigned);
template Status free_memory(To<unsigned>, unsigned);
template Status free_memory(To<Address>, Address);
template Status free_in_order<Null::legacy>(To<Address, Stream>, Address, Stream);
template Status free_in_order<Null::per_thread>(To<Address, Stream>, Address, Stream);

}  // namespace gb::hooks::cuda
