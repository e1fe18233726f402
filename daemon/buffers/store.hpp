// The daemon's buffers and their names. A buffer lives as long as anything refers to it: a handle, an
// attachment, an operation in progress, or the store itself for one that is kept. Its charge outlasts its
// memory.
#pragma once

#include <map>

#include "daemon/async/wait.hpp"
#include "daemon/device/device.hpp"
#include "daemon/journal/journal.hpp"
#include "daemon/ledger/books.hpp"

namespace gb {

constexpr std::size_t max_name_bytes = 255;

// Throws Cause::invalid unless it is 1 to 255 bytes of printable UTF-8 with no slash.
void check_buffer_name(std::string_view name);

struct Sharing {
  bool with_all = false;
  std::optional<std::uint32_t> with_gid;
  std::string text;  // "all" or "group:NAME", for reports
};

struct Buffer {
  std::string name;  // empty if it never had one, or it was removed
  std::uint32_t uid = 0;
  std::string user;
  Sharing sharing;
  Bytes size = 0;
  Device* device = nullptr;
  Medium medium = Medium::plain;  // when it is on the device
  bool spillable = false;
  PartyRef payer;               // its creator, whoever brings it back
  Charge charge;                // none while it is spilled
  std::shared_ptr<void> lease;  // what it takes of its owner's bounds

  std::unique_ptr<Backing> backing;
  std::weak_ptr<Buffer> self;
  Journal::Entry entry;
  std::optional<std::uint64_t> kept_for;  // the job that it lasts for, or 0 for until it is removed
  std::uint64_t last_use = 0;
  std::size_t pins = 0;
  bool moving = false;
  bool lost = false;  // in a restart; it has no backing, and a charge only while it is still attached

  // All that does not refer to anything else.
  static Buffer of(const journal::Buffer& record);
  // Throws Cause::lost.
  void check_not_lost() const;
  [[nodiscard]] bool is_ready() const { return backing || lost; }
  [[nodiscard]] bool is_spilled() const { return backing && backing->medium == Medium::spilled; }
};
using BufferRef = std::shared_ptr<Buffer>;
// A reference that also keeps the buffer where it is.
using Pin = std::shared_ptr<const Buffer>;

class Store {
 public:
  explicit Store(Journal& journal) : journal_(&journal) {}

  // The name is taken from here on, from a lost buffer too, though the buffer is not ready until its backing
  // is set.
  BufferRef add(Buffer buffer);
  // Until it is removed; or, unless `job` is 0, until that job ends.
  void keep(const BufferRef& buffer, std::uint64_t job);
  // Takes the name away, and keeps the buffer no longer.
  void remove(const BufferRef& buffer);
  void end_job(std::uint64_t job);
  void clear() { kept_.clear(); }
  // Once it is ready.
  void write_down(Buffer& buffer);
  // The journal knows of the new backing before the old one goes.
  void replace_backing(Buffer& buffer, Device::BackingPtr backing);
  // This counts as a use, and so does letting go.
  Pin pin(const BufferRef& buffer);

  [[nodiscard]] BufferRef find(std::uint32_t uid, const std::string& name) const;
  // In the order of their making.
  [[nodiscard]] const std::map<std::uint64_t, Buffer*>& buffers() const { return buffers_; }
  // The least recently used first.
  [[nodiscard]] const std::map<std::uint64_t, Buffer*>& spillable() const { return spillable_; }
  // Woken when a name comes or goes, or its buffer becomes ready.
  [[nodiscard]] WaitList& names_changed() { return names_changed_; }
  // Woken when a buffer has moved, or lost its last pin.
  [[nodiscard]] WaitList& residency_changed() { return residency_changed_; }

 private:
  void forget_name(Buffer& buffer);
  void note_use(Buffer& buffer);

  Journal* journal_;
  WaitList names_changed_;
  WaitList residency_changed_;
  std::uint64_t clock_ = 0;
  std::map<std::uint64_t, Buffer*> buffers_;
  std::map<std::uint64_t, Buffer*> spillable_;
  std::map<std::pair<std::uint32_t, std::string>, std::weak_ptr<Buffer>> names_;
  std::map<std::uint64_t, std::set<BufferRef>> kept_;  // by job
};

}  // namespace gb
