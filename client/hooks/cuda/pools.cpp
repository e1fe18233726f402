// Stream-ordered allocation. A pool does not tell where it is, so we note that wherever a program can come
// by one. The rest are on the host, or another process's.
#include "client/hooks/cuda/holdings.hpp"
#include "client/hooks/cuda/reservoir.hpp"

namespace gb::hooks::cuda {
namespace {

template <class Where>
Status note_pool(const Api& api, Pool pool, Where where) {
  return or_out_of_memory([&] {
    Reservoir::of_pool(api, site_of(api, where), pool);
    return success;
  });
}

template <class Allocate>
Status allocate_from(const Api& api, std::shared_ptr<Reservoir> pool, Address* address, Bytes size,
                     Stream stream, Allocate allocate) {
  if (!pool || size == 0 || is_capturing(api, stream)) return allocate();
  const Status status =
      pool->draw(size, stream, allocate, [&] { api.cuMemFreeAsync(std::exchange(*address, 0), stream); });
  if (status == success) pooled.put(*address, std::move(pool));
  return status;
}

}  // namespace

Status create_pool(To<Pool*, const PoolProperties*> next, Pool* pool, const PoolProperties* properties) {
  const Status status = next(pool, properties);
  return status == success ? note_pool(*next.api, *pool, properties->location) : status;
}

Status get_device_pool(To<Pool*, Device> next, Pool* pool, Device device) {
  const Status status = next(pool, device);
  return status == success ? note_pool(*next.api, *pool, device) : status;
}

Status get_location_pool(To<Pool*, Location*, int> next, Pool* pool, Location* location, int type) {
  const Status status = next(pool, location, type);
  return status == success && location != nullptr ? note_pool(*next.api, *pool, *location) : status;
}

Status destroy_pool(To<Pool> next, Pool pool) {
  const std::shared_ptr<Reservoir> reservoir = Reservoir::find(pool);
  if (!reservoir) return next(pool);
  const Status status = reservoir->destroy(next);
  if (status == success && reservoir->has_memory()) keep_until_frees_are_done(reservoir);
  return status;
}

template <Null Default>
Status allocate_in_order(To<Address*, std::size_t, Stream> next, Address* address, std::size_t size,
                         Stream stream) {
  const Api& api = *next.api;
  const auto allocate = [&] { return next(address, size, stream); };
  const Site site = site_of(api, spell_out(stream, Default));
  Pool pool = nullptr;
  if (site.passes()) return site.pass(allocate());
  if (api.cuDeviceGetMemPool(&pool, site.ordinal) != success) return Site{.unknown = true}.pass(allocate());
  return or_out_of_memory([&] {
    return allocate_from(api, Reservoir::of_pool(api, site, pool), address, size, spell_out(stream, Default),
                         allocate);
  });
}

template <Null Default>
Status allocate_from_pool(To<Address*, std::size_t, Pool, Stream> next, Address* address, std::size_t size,
                          Pool pool, Stream stream) {
  return allocate_from(*next.api, Reservoir::find(pool), address, size, spell_out(stream, Default),
                       [&] { return next(address, size, pool, stream); });
}

template Status allocate_in_order<Null::legacy>(To<Address*, std::size_t, Stream>, Address*, std::size_t,
                                                Stream);
template Status allocate_in_order<Null::per_thread>(To<Address*, std::size_t, Stream>, Address*, std::size_t,
                                                    Stream);
template Status allocate_from_pool<Null::legacy>(To<Address*, std::size_t, Pool, Stream>, Address*,
                                                 std::size_t, Pool, Stream);
template Status allocate_from_pool<Null::per_thread>(To<Address*, std::size_t, Pool, Stream>, Address*,
                                                     std::size_t, Pool, Stream);

}  // namespace gb::hooks::cuda
