// The simulated disk and devices. They outlive each daemon, and know what is really there.
#pragma once

#include <deque>

#include "daemon/device/device_memory.hpp"
#include "daemon/journal/journal.hpp"
#include "tests/simulation/dice.hpp"
#include "tests/simulation/episode.hpp"

namespace gb::sim::whole_core {

class Disk final : public JournalFile {
 public:
  Disk(Dice& dice, Progress& progress) : dice_(&dice), progress_(&progress) {}

  void append(std::string_view bytes) override {
    contents.append(is_full ? bytes.substr(0, dice_->below(bytes.size())) : bytes);
    if (is_full) fail("write torn");
  }
  void replace(std::string_view bytes) override {
    if (is_full) fail("compaction failed");
    contents = bytes;
    is_behind = false;
    ++progress_->outcomes["journal compacted"];
  }

  std::string contents;
  bool is_full = false;
  bool is_behind = false;  // a write has failed since the last one that worked

 private:
  void fail(std::string_view outcome) {
    ++progress_->outcomes[outcome];
    is_behind = true;
    throw Error(Cause::failed, "the disk is full");
  }

  Dice* dice_;
  Progress* progress_;
};

// A buffer's real memory, on a device or on the host. It lasts while the daemon, the service manager's store
// or an attached process refers to it.
struct Block {
  std::uint64_t contents = 0;  // a number that no other buffer has
};
using BlockRef = std::shared_ptr<Block>;

struct FakeStorage : Storage {
  BlockRef block;
};

// The service manager's descriptor store.
struct Store {
  bool exists = false;
  std::map<std::string, BlockRef> blocks;
  std::map<std::string, BlockRef> unclaimed;  // by the daemon that is starting
  std::uint64_t names = 0;
};

// Each call takes effect when the episode gives the driver a turn.
class FakeDevice final : public DeviceMemory {
 public:
  FakeDevice(DeviceIndex index, Bytes global_bytes, Store& store, Progress& progress)
      : store_(&store), progress_(&progress) {
    info = {.index = index,
            .name = "card " + std::to_string(index),
            .global_bytes = global_bytes,
            .max_alloc_bytes = global_bytes / 4 * 3};
    shared_medium = Medium::host_memory;
  }

  void create(Medium medium, Bytes size, Storage* contents, Check check, Created done) override {
    calls_.emplace_back([=, this](bool fails) {
      try {
        check();
        if (fails || fault) throw Error(Cause::driver, "the driver failed");
      } catch (const Error&) {
        ++progress_->outcomes["driver failed"];
        return done(nullptr, std::current_exception());
      }
      const Bytes taken = medium == Medium::spilled ? 0 : size;
      buffer_bytes += taken;
      const auto give_back = [this, taken](const Block* block) {
        buffer_bytes -= taken;
        delete block;
      };
      const std::uint64_t name = ++store_->names;
      const BlockRef block(new Block{contents != nullptr ? block_of(*contents)->contents : name}, give_back);
      const std::string stored_as = store_->exists && medium != Medium::plain ? std::to_string(name) : "";
      if (!stored_as.empty()) store_->blocks[stored_as] = block;
      if (contents != nullptr) ++progress_->outcomes[medium == Medium::spilled ? "spilled" : "restored"];
      done(storage_of(medium, size, stored_as, block), nullptr);
    });
  }

  StoragePtr adopt(Medium medium, Bytes size, const std::string& stored_as) override {
    const auto stored = store_->unclaimed.extract(stored_as);
    return stored ? storage_of(medium, size, stored_as, stored.mapped()) : nullptr;
  }

  void destroy(StoragePtr storage, std::function<void()> then) override {
    calls_.emplace_back([this, block = block_of(*storage), name = storage->stored_as, then](bool) mutable {
      if (!keeps_store) store_->blocks.erase(name);
      block.reset();
      then();
    });
  }

  // False if it has nothing to do.
  bool take_turn(bool fails) {
    if (calls_.empty()) return false;
    const std::function<void(bool)> call = std::move(calls_.front());
    calls_.pop_front();
    call(fails);
    return true;
  }
  static const BlockRef& block_of(const Storage& storage) {
    return static_cast<const FakeStorage&>(storage).block;
  }

  Bytes buffer_bytes = 0;
  Bytes stranger_bytes = 0;
  Bytes stranger_bytes_read = 0;  // as the daemon was last told
  bool keeps_store = false;       // its daemon has ended

 private:
  static StoragePtr storage_of(Medium medium, Bytes size, const std::string& stored_as, BlockRef block) {
    auto storage = std::make_unique<FakeStorage>();
    storage->medium = medium;
    storage->size = size;
    storage->stored_as = stored_as;
    storage->block = std::move(block);
    return storage;
  }

  Store* store_;
  Progress* progress_;
  std::deque<std::function<void(bool)>> calls_;
};

}  // namespace gb::sim::whole_core
