#include "client/hooks/cuda/reservoir.hpp"

#include <map>

namespace gb::hooks::cuda {
namespace {

constexpr Bytes page_bytes = 2 * mib;  // multiples of it cost themselves

struct Reservoirs {
  std::mutex mutex;  // never held across a call to the driver
  std::map<Pool, std::shared_ptr<Reservoir>> pools;
  std::map<Device, std::shared_ptr<Reservoir>> graphs;
};
constinit ForkLocal<Reservoirs> reservoirs;

template <class Key>
std::shared_ptr<Reservoir> find_or_make(std::map<Key, std::shared_ptr<Reservoir>> Reservoirs::* table,
                                        Key key, const Api& api, const Site& site, Pool pool) {
  if (site.unknown) warn_of_unplaced_memory();
  if (site.passes()) return nullptr;
  Reservoirs& all = reservoirs.get();
  const std::scoped_lock lock(all.mutex);
  if (const auto found = (all.*table).find(key); found != (all.*table).end()) return found->second;
  may_have_spare = true;
  return (all.*table).emplace(key, std::make_shared<Reservoir>(api, site, pool)).first->second;
}

template <class Visit>
void visit_all(Visit visit) noexcept {
  Reservoirs* all = reservoirs.peek();
  if (all == nullptr) return;
  const auto walk = [&](auto& table) {
    std::unique_lock lock(all->mutex);
    for (auto at = table.begin(); at != table.end();) {
      const auto [key, reservoir] = *at;
      lock.unlock();
      visit(*reservoir);
      lock.lock();
      at = table.upper_bound(key);
    }
  };
  walk(all->pools);
  walk(all->graphs);
}

}  // namespace

void refund_shrinkage() noexcept {
  visit_all([](Reservoir& reservoir) { reservoir.shrink(); });
}

void make_room(DeviceIndex device) noexcept {
  refund_closed_exports();
  wait_for_frees();
  visit_all([&](Reservoir& reservoir) {
    if (reservoir.is_on(device)) reservoir.trim();
  });
}

std::shared_ptr<Reservoir> Reservoir::of_pool(const Api& api, const Site& site, Pool pool) {
  return find_or_make(&Reservoirs::pools, pool, api, site, pool);
}

std::shared_ptr<Reservoir> Reservoir::of_graphs(const Api& api, const Site& site) {
  return find_or_make(&Reservoirs::graphs, site.ordinal, api, site, nullptr);
}

std::shared_ptr<Reservoir> Reservoir::find(Pool pool) noexcept {
  Reservoirs* all = reservoirs.peek();
  if (all == nullptr) return nullptr;
  const std::scoped_lock lock(all->mutex);
  const auto found = all->pools.find(pool);
  return found != all->pools.end() ? found->second : nullptr;
}

Reservoir::~Reservoir() {
  if (site_.refused) return;
  site_.governor->note_resize(reserved_, 0);
  if (paid_ != 0) site_.governor->pay_back(site_.device, paid_);
}

std::optional<Bytes> Reservoir::read(int attribute) const noexcept {
  if (destroyed_) return std::nullopt;
  const Relaxed relaxed(*api_);
  Bytes value = 0;
  const Status status = pool_ != nullptr
                            ? api_->cuMemPoolGetAttribute(pool_, attribute, &value)
                            : api_->cuDeviceGetGraphMemAttribute(site_.ordinal, attribute, &value);
  return status == success ? std::optional(value) : std::nullopt;
}

Bytes Reservoir::reconcile(Bytes likely_growth) noexcept {
  if (site_.refused) return 0;
  const Bytes now = round_up(
      read(pool_ != nullptr ? pool_reserved_bytes : graph_reserved_bytes).value_or(reserved_ + likely_growth),
      page_bytes);
  site_.governor->note_resize(std::exchange(reserved_, now), now);
  if (const Bytes excess = saturating_sub(paid_, reserved_ + advanced_); excess != 0) {
    paid_ -= excess;
    site_.governor->pay_back(site_.device, excess);
  }
  return saturating_sub(reserved_, paid_);
}

// Graphs that run in turn use the same memory, so all of theirs may serve.
Bytes Reservoir::least_growth(Bytes size) noexcept {
  const std::scoped_lock lock(mutex_);
  const Bytes busy = pool_ != nullptr ? read(pool_used_bytes).value_or(0) : 0;
  return round_up(saturating_sub(size, saturating_sub(reserved_, busy)), page_bytes);
}

bool Reservoir::pay_ahead(Bytes advance, Attempt attempt) noexcept {
  if (advance == 0) return true;
  if (!site_.governor->pay(site_.device, advance, advance, attempt)) return false;
  const std::scoped_lock lock(mutex_);
  paid_ += advance;
  advanced_ += advance;
  return true;
}

bool Reservoir::settle(Bytes advance, Bytes likely_growth, Attempt attempt) noexcept {
  do {
    const std::scoped_lock lock(mutex_);
    advanced_ -= advance;
    advance = reconcile(std::exchange(likely_growth, 0));
  } while (advance != 0 && pay_ahead(advance, attempt));
  return advance == 0;
}

bool Reservoir::catch_up() noexcept {
  if (settle(0, 0, Attempt::trial)) return true;
  make_room(site_.device);
  return settle(0, 0, Attempt::bytes);
}

void Reservoir::drain(Stream stream) noexcept {
  const Relaxed relaxed(*api_);
  api_->cuStreamSynchronize(stream);
  make_room(site_.device);
}

void Reservoir::shrink() noexcept {
  const std::scoped_lock lock(mutex_);
  if (reserved_ != 0) reconcile();
}

void Reservoir::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  if (reserved_ == 0 || destroyed_) return;
  const Relaxed relaxed(*api_);
  if (pool_ != nullptr) {
    api_->cuMemPoolTrimTo(pool_, 0);
  } else {
    api_->cuDeviceGraphMemTrim(site_.ordinal);
  }
  reconcile();
}

// Afterwards the pool cannot be asked, so what its live allocations keep is found out first.
Status Reservoir::destroy(To<Pool> next) {
  trim();
  Reservoirs& all = *reservoirs.peek();
  std::unique_lock table_lock(all.mutex);
  auto listed = all.pools.extract(pool_);  // another thread may be given the same handle
  table_lock.unlock();
  const std::scoped_lock lock(mutex_);
  const Status status = next(pool_);
  destroyed_ = status == success;
  if (!destroyed_) {
    table_lock.lock();
    all.pools.insert(std::move(listed));
  }
  return status;
}

}  // namespace gb::hooks::cuda
