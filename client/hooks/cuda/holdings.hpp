// What each live address or array keeps charged. A holding is taken out before the driver frees its key,
// which another thread may then be given, and is put back if the driver would not.
#pragma once

#include <unordered_map>

#include "client/hooks/cuda/site.hpp"

namespace gb::hooks::cuda {

class Reservoir;

struct Holding {
  Charge charge;
  Context context = nullptr;  // the one that it dies with, if any
  std::uint64_t era = 0;
  std::shared_ptr<Reservoir> pool;              // a destroyed pool lasts as long as its allocations
  std::vector<std::shared_ptr<Charge>> mapped;  // physical memory behind a sparse or deferred array
};

class Holdings {
 public:
  using Key = std::uint64_t;

  // If the key is listed already, that one went in a way that we do not see, and is refunded.
  void put(Key key, Holding&& holding) noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      if (spare_.empty()) return std::swap(table_[key], holding);
      spare_.key() = key;
      auto inserted = table_.insert(std::move(spare_));
      std::swap(inserted.position->second, holding);
    } catch (const std::exception&) {
      never_destroy(std::move(holding));
    }
  }

  std::optional<Holding> take(Key key) noexcept {
    const std::scoped_lock lock(mutex_);
    Table::node_type node = table_.extract(key);
    if (node.empty()) return std::nullopt;
    spare_ = std::move(node);
    return std::move(spare_.mapped());
  }

  void add_mapped(Key key, const std::shared_ptr<Charge>& memory) noexcept {
    const std::scoped_lock lock(mutex_);
    const auto found = table_.find(key);
    if (found == table_.end()) return;
    std::vector<std::shared_ptr<Charge>>& mapped = found->second.mapped;
    try {
      if (std::ranges::find(mapped, memory) == mapped.end()) mapped.push_back(memory);
    } catch (const std::exception&) {
      never_destroy(memory);
    }
  }

  void drop(Context context, std::uint64_t before_era) noexcept {
    const std::scoped_lock lock(mutex_);
    std::erase_if(table_, [&](const auto& entry) {
      return entry.second.context == context && entry.second.era < before_era;
    });
  }

 private:
  using Table = std::unordered_map<Key, Holding>;

  std::mutex mutex_;  // never held across a call to the driver
  Table table_;
  Table::node_type spare_;  // so that a free and an allocation in turn need no malloc
};

inline constinit ForkLocal<Holdings> addresses;
inline constinit ForkLocal<Holdings> arrays;

inline void keep(ForkLocal<Holdings>& holdings, Holdings::Key key, Holding&& holding) noexcept {
  try {
    holdings.get().put(key, std::move(holding));
  } catch (const std::exception&) {
    never_destroy(std::move(holding));
  }
}

inline std::optional<Holding> take(const ForkLocal<Holdings>& holdings, Holdings::Key key) noexcept {
  Holdings* table = holdings.peek();
  return table != nullptr ? table->take(key) : std::nullopt;
}

inline Holdings::Key key_of(Array array) {
  return reinterpret_cast<std::uintptr_t>(array);
}

}  // namespace gb::hooks::cuda
