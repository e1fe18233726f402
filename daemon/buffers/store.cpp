#include "daemon/buffers/store.hpp"

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {

void check_buffer_name(std::string_view name) {
  const auto reject = [&](const std::string& why) {
    throw Error(Cause::invalid, quote(name) + " is not a buffer name: " + why);
  };
  if (name.empty()) reject("it is empty");
  if (name.size() > max_name_bytes) reject("it is longer than " + std::to_string(max_name_bytes) + " bytes");
  if (name.find('/') != std::string_view::npos) reject("a slash only ever stands between a user and a name");
  if (printable(name) != name) reject("it must be UTF-8 with no control characters");
}

BufferRef Store::add(Buffer buffer) {
  const std::uint64_t serial = next_serial_++;
  const auto destroy = [this, serial](Buffer* raw) {
    const BufferRef last(raw);
    buffers_.erase(serial);
    forget_name(*last);
    if (last->backing) last->device->destroy(std::move(last->backing), last->size, [last] {});
  };
  BufferRef added(new Buffer(std::move(buffer)), destroy);
  buffers_[serial] = added.get();
  if (!added->name.empty()) {
    names_[{added->uid, added->name}] = added;
    names_changed_.wake_all();
  }
  return added;
}

void Store::forget_name(Buffer& buffer) {
  if (buffer.name.empty()) return;
  names_.erase({buffer.uid, std::exchange(buffer.name, "")});
  names_changed_.wake_all();
}

void Store::remove(const BufferRef& buffer) {
  forget_name(*buffer);
  kept_.erase(buffer);
}

BufferRef Store::find(std::uint32_t uid, const std::string& name) const {
  const auto found = names_.find({uid, name});
  return found != names_.end() ? found->second.lock() : nullptr;
}

}  // namespace gb
