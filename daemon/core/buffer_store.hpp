// The daemon's own buffers and their names. A buffer lives as long as anything refers to it: a handle, an
// attachment, an operation in progress, or the store itself for one that is kept. Its charge is refunded only
// once the driver has its memory back.
#pragma once

#include <map>
#include <set>

#include "daemon/core/jobs.hpp"
#include "daemon/device/device_memory.hpp"

namespace gb {

// Throws Cause::invalid unless it is 1 to 255 bytes of printable UTF-8 with no slash.
void check_buffer_name(std::string_view name);

struct Buffer {
  // Its name, owner, size, sharing and lifetime, in the form in which they outlive the daemon. The name is
  // empty if it never had one, or has been freed.
  journal::Buffer facts;
  DeviceMemory* device = nullptr;
  PartyRef payer;  // its creator, whoever brings it back from the host
  Charge charge;   // none while it is spilled
  std::array<Lease, 3> leases;

  StoragePtr storage;
  std::weak_ptr<Buffer> self;
  Journal::Entry entry;
  std::uint64_t serial = 0;
  std::uint64_t idle_since = 0;  // by the store's count; 0 unless it could be spilled now
  std::size_t pins = 0;
  bool is_moving = false;
  bool is_lost = false;  // in a restart. It is charged only as long as it is still attached

  [[nodiscard]] Bytes size() const { return facts.size_bytes(); }
  // When it is on the device.
  [[nodiscard]] Medium medium() const { return static_cast<Medium>(facts.medium()); }
  [[nodiscard]] bool is_ready() const { return storage || is_lost; }
  [[nodiscard]] bool is_spilled() const { return facts.spilled() && !is_lost; }
  // Throws Cause::lost.
  void check_not_lost() const;
  // Takes what it needs of its owner's bounds.
  void take_leases(auto lease_of) {
    leases = {lease_of(Resource::buffers), facts.name().empty() ? Lease() : lease_of(Resource::names),
              medium() == Medium::plain ? Lease() : lease_of(Resource::descriptors)};
  }
};
using BufferRef = std::shared_ptr<Buffer>;
// A reference that also keeps the buffer where it is.
using Pin = std::shared_ptr<Buffer>;

class BufferStore {
 public:
  // One device's spillable buffers, with running totals, so that no request has to add them up.
  struct Spillable {
    std::map<std::uint64_t, Buffer*> idle;  // on the device and not in use; the least recently used first
    std::map<Party*, Bytes> idle_charges;
    Bytes idle_sizes = 0;
    Bytes spilled_sizes = 0;
  };

  explicit BufferStore(Journal& journal) : journal_(&journal) {}

  // The name is taken from here on, from a lost buffer too, though the buffer is not ready until it has
  // storage.
  BufferRef add(Buffer buffer);
  // Leaves the old storage, if it had any, in `storage`.
  void swap_storage(Buffer& buffer, StoragePtr& storage);
  void set_moving(Buffer& buffer, bool is_moving);
  Pin pin(const BufferRef& buffer);
  // Keeps it until it is removed; or, unless `job` is 0, until that job ends.
  void keep(const BufferRef& buffer, JobId job);
  // Takes the name away, and keeps the buffer no longer.
  void remove(const BufferRef& buffer);
  void end_job(JobId job);
  void clear() { kept_.clear(); }
  void save(Buffer& buffer);

  [[nodiscard]] BufferRef find(std::uint32_t uid, const std::string& name) const;
  // In the order of their making.
  [[nodiscard]] const std::map<std::uint64_t, Buffer*>& buffers() const { return buffers_; }
  [[nodiscard]] const Spillable& spillable(DeviceIndex device) const { return spillable_.at(device); }

  // These may be called from any destructor, so they must only take note.
  std::function<void()> on_names_changed = [] {};  // one came or went, or its buffer became ready
  std::function<void()> on_released = [] {};       // a buffer has moved, or has lost its last pin

 private:
  void forget_name(Buffer& buffer);
  void set_idle(Buffer& buffer, bool may_be_idle);

  Journal* journal_;
  std::uint64_t count_ = 0;
  std::map<std::uint64_t, Buffer*> buffers_;
  std::array<Spillable, max_devices> spillable_;
  std::map<std::pair<std::uint32_t, std::string>, std::weak_ptr<Buffer>> names_;
  std::map<JobId, std::map<std::uint64_t, BufferRef>> kept_;
};

}  // namespace gb
