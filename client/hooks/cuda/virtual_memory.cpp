// Physical memory, from cuMemCreate. It lasts until its last handle, mapping, binding and exported
// descriptor is gone, so each of those has a share in its charge.
#include <sys/stat.h>

#include <cerrno>
#include <map>

#include "client/hooks/cuda/holdings.hpp"

namespace gb::hooks::cuda {
namespace {

struct Share {
  std::shared_ptr<Charge> charge;
  Device device = 0;
};

struct Mapped {
  Share share;
  std::size_t size;
};

using FileId = std::pair<dev_t, ino_t>;
struct Exported {
  std::shared_ptr<Share> share;  // one for all exports of the same memory
  std::optional<FileId> file;
};

using Handles = std::multimap<Handle, Share>;  // a retained handle is the same number again
using Mappings = std::map<Address, Mapped>;
using Bindings = std::multimap<std::tuple<Handle, Device, std::size_t>, Share>;

struct Shares {
  std::mutex mutex;  // never held across a call to the driver
  Handles handles;
  Mappings mappings;
  Bindings bindings;
  std::map<int, Exported> exports;
};
constinit ForkLocal<Shares> shares;

Share share_of_handle(Handle handle) {
  Shares* all = shares.peek();
  if (all == nullptr) return {};
  const std::scoped_lock lock(all->mutex);
  const auto found = all->handles.find(handle);
  return found != all->handles.end() ? found->second : Share{};
}

Share share_at(Address address) {
  Shares* all = shares.peek();
  if (all == nullptr) return {};
  const std::scoped_lock lock(all->mutex);
  const auto after = all->mappings.upper_bound(address);
  if (after == all->mappings.begin()) return {};
  const auto& [start, mapped] = *std::prev(after);
  return address - start < mapped.size ? mapped.share : Share{};
}

// After a call that gave one more reference to the memory, if it succeeded.
template <class Insert>
Status add_share(Status status, const Share& share, Insert insert) noexcept {
  if (status != success || !share.charge) return status;
  try {
    Shares& all = shares.get();
    const std::scoped_lock lock(all.mutex);
    insert(all);
  } catch (const std::exception&) {
    never_destroy(share);
  }
  return status;
}

// Around a call that ends the references from `first` up to `end`. They are out of the table meanwhile,
// since another thread may be given the same keys.
template <class Table, class Call>
Status end_shares(Table Shares::* member, const typename Table::key_type& first,
                  const typename Table::key_type& end, Call call) {
  Shares* all = shares.peek();
  if (all == nullptr) return call();
  Table& table = all->*member;
  Table taken;
  std::unique_lock lock(all->mutex);
  for (auto at = table.lower_bound(first); at != table.end() && at->first < end;)
    taken.insert(table.extract(at++));
  lock.unlock();
  const Status status = call();
  if (status != success) {
    lock.lock();
    table.merge(taken);
  }
  return status;
}

std::optional<FileId> file_of(int descriptor) {
  const int program_errno = errno;
  struct stat file{};
  const bool is_open = fstat(descriptor, &file) == 0;
  errno = program_errno;
  return is_open ? std::optional(FileId(file.st_dev, file.st_ino)) : std::nullopt;
}

Status add_binding(Status status, Handle multicast, std::size_t at, const Share& share) {
  return add_share(status, share, [&](Shares& all) {
    all.bindings.emplace(std::tuple(multicast, share.device, at), share);
  });
}

}  // namespace

// We see no close(), and so look whenever the answer matters. What another process still holds of the
// memory after that shows as unmanaged.
void refund_closed_exports() noexcept {
  Shares* all = shares.peek();
  if (all == nullptr) return;
  const std::scoped_lock lock(all->mutex);
  std::erase_if(all->exports, [](const auto& entry) {
    const auto& [descriptor, exported] = entry;
    return exported.share->charge.use_count() == 1 && file_of(descriptor) != exported.file;
  });
}

Status create_physical(To<Handle*, std::size_t, const MemoryProperties*, Flags> next, Handle* handle,
                       std::size_t size, const MemoryProperties* properties, Flags flags) {
  const Site site = properties != nullptr ? site_of(*next.api, properties->location) : Site{};
  return or_out_of_memory([&] {
    const Share share{std::make_shared<Charge>(), site.ordinal};
    return charged(
        site, size, [&] { return next(handle, size, properties, flags); },
        [&](Charge&& charge) {
          *share.charge = std::move(charge);
          return add_share(success, share, [&](Shares& all) { all.handles.emplace(*handle, share); });
        });
  });
}

Status retain_physical(To<Handle*, void*> next, Handle* handle, void* address) {
  const Share share = share_at(reinterpret_cast<Address>(address));
  return add_share(next(handle, address), share, [&](Shares& all) { all.handles.emplace(*handle, share); });
}

Status release_physical(To<Handle> next, Handle handle) {
  Shares* all = shares.peek();
  if (all == nullptr) return next(handle);
  std::unique_lock lock(all->mutex);
  Handles::node_type taken = all->handles.extract(handle);
  lock.unlock();
  // It may be a multicast object's, whose bindings go with it.
  const Status status =
      end_shares(&Shares::bindings, {handle, 0, 0}, {handle + 1, 0, 0}, [&] { return next(handle); });
  if (status != success) {
    lock.lock();
    all->handles.insert(std::move(taken));
    return status;
  }
  taken = {};
  refund_closed_exports();
  return status;
}

Status export_physical(To<void*, Handle, int, Flags> next, void* exported, Handle handle, int type,
                       Flags flags) {
  // The other kinds of export are names, which keep nothing alive.
  const Share share = type == posix_descriptor ? share_of_handle(handle) : Share{};
  return add_share(next(exported, handle, type, flags), share, [&](Shares& all) {
    const int descriptor = *static_cast<const int*>(exported);
    const auto earlier = std::ranges::find(all.exports, share.charge,
                                           [](const auto& entry) { return entry.second.share->charge; });
    all.exports[descriptor] = {
        earlier != all.exports.end() ? earlier->second.share : std::make_shared<Share>(share),
        file_of(descriptor)};
    may_have_spare = true;
  });
}

Status map(To<Address, std::size_t, std::size_t, Handle, Flags> next, Address address, std::size_t size,
           std::size_t offset, Handle handle, Flags flags) {
  const Share share = share_of_handle(handle);
  return add_share(next(address, size, offset, handle, flags), share,
                   [&](Shares& all) { all.mappings[address] = {share, size}; });
}

Status unmap(To<Address, std::size_t> next, Address address, std::size_t size) {
  const Status status = end_shares(&Shares::mappings, address, saturating_add(address, size),
                                   [&] { return next(address, size); });
  refund_closed_exports();
  return status;
}

// An array keeps its share until it is destroyed: an unmapping names tiles, and not the memory behind them.
Status map_arrays(To<ArrayMapping*, unsigned, Stream> next, ArrayMapping* mappings, unsigned count,
                  Stream stream) {
  const Status status = next(mappings, count, stream);
  if (status != success) return status;
  for (const ArrayMapping& mapping : std::span(mappings, count)) {
    const Share share = mapping.operation == map_operation ? share_of_handle(mapping.handle) : Share{};
    if (!share.charge) continue;
    try {
      arrays.change(key_of(mapping.array), [&](ArrayHolding& array) {
        if (std::ranges::count(array.mapped, share.charge) == 0) array.mapped.push_back(share.charge);
      });
    } catch (const std::exception&) {
      never_destroy(share);
    }
  }
  return status;
}

Status bind_handle(To<Handle, std::size_t, Handle, std::size_t, std::size_t, Flags> next, Handle multicast,
                   std::size_t at, Handle handle, std::size_t offset, std::size_t size, Flags flags) {
  const Share share = share_of_handle(handle);
  return add_binding(next(multicast, at, handle, offset, size, flags), multicast, at, share);
}

Status bind_address(To<Handle, std::size_t, Address, std::size_t, Flags> next, Handle multicast,
                    std::size_t at, Address address, std::size_t size, Flags flags) {
  const Share share = share_at(address);
  return add_binding(next(multicast, at, address, size, flags), multicast, at, share);
}

Status unbind(To<Handle, Device, std::size_t, std::size_t> next, Handle multicast, Device device,
              std::size_t at, std::size_t size) {
  return end_shares(&Shares::bindings, {multicast, device, at}, {multicast, device, saturating_add(at, size)},
                    [&] { return next(multicast, device, at, size); });
}

}  // namespace gb::hooks::cuda
