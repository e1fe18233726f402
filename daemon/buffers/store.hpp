// The daemon's buffers and their names. A buffer lives as long as anything refers to it: a handle, an
// operation in progress, or the store itself for one that is kept. Its charge outlasts its memory.
#pragma once

#include <map>

#include "daemon/async/wait.hpp"
#include "daemon/device/device.hpp"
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
  Charge charge;
  std::shared_ptr<void> lease;  // what it takes of its owner's bounds
  std::unique_ptr<Backing> backing;

  [[nodiscard]] bool is_ready() const { return backing != nullptr; }
};
using BufferRef = std::shared_ptr<Buffer>;

class Store {
 public:
  // The name is taken from here on, though the buffer is not ready until its backing is set.
  BufferRef add(Buffer buffer);
  void keep(const BufferRef& buffer) { kept_.insert(buffer); }
  // Takes the name away, and keeps the buffer no longer.
  void remove(const BufferRef& buffer);
  void clear() { kept_.clear(); }

  [[nodiscard]] BufferRef find(std::uint32_t uid, const std::string& name) const;
  // In the order of their making.
  [[nodiscard]] const std::map<std::uint64_t, Buffer*>& buffers() const { return buffers_; }
  // Woken when a name comes or goes, or its buffer becomes ready.
  [[nodiscard]] WaitList& names_changed() { return names_changed_; }

 private:
  void forget_name(Buffer& buffer);

  WaitList names_changed_;
  std::uint64_t next_serial_ = 0;
  std::map<std::uint64_t, Buffer*> buffers_;
  std::map<std::pair<std::uint32_t, std::string>, std::weak_ptr<Buffer>> names_;
  std::set<BufferRef> kept_;
};

}  // namespace gb
