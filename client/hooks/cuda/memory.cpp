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
    addresses.put(*address, {std::move(charge), here.context, here.era});
    return success;
  });
}

// Either way of freeing takes either kind of address. Once it is freed, `plain` gets its holding, or
// `from_pool` its pool.
template <class Free, class Plain, class FromPool>
[[gnu::always_inline]] inline Status free_address(Key address, Free free, Plain plain, FromPool from_pool) {
  const auto settle = [&](auto& holdings, auto& taken, auto freed) {
    const Status status = free();
    if (status == success) {
      freed(taken);
    } else {
      holdings.put(address, std::move(taken));
    }
    return status;
  };
  if (std::optional<Holding> holding = addresses.take(address)) return settle(addresses, *holding, plain);
  if (auto pool = pooled.take(address)) return settle(pooled, *pool, from_pool);
  return free();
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
[[gnu::flatten]] Status allocate(To<Pointer*, Size> next, Pointer* address, Size size) {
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
        addresses.put(*address, {std::move(charge), here.context, here.era});
        return success;
      });
}

template <class Pointer>
[[gnu::flatten]] Status free_memory(To<Pointer> next, Pointer address) {
  return free_address(
      address, [&] { return next(address); }, [](Holding& /*refunded*/) {},
      [](std::shared_ptr<Reservoir>& pool) { pool->shrink(); });
}

template <Null Default>
Status free_in_order(To<Address, Stream> next, Address address, Stream stream) {
  Stream ours = spell_out(stream, Default);
  return free_address(
      address, [&] { return next(address, stream); },
      [&](Holding& holding) { drop_when_reached(*next.api, ours, std::move(holding)); },
      [&](std::shared_ptr<Reservoir>& pool) {
        if (pool->is_destroyed()) return drop_when_reached(*next.api, ours, std::move(pool));
        note_free(*next.api, ours);  // it only refills its pool
      });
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
