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
  const std::uint64_t serial = ++clock_;
  const auto destroy = [this, serial](Buffer* raw) {
    const BufferRef last(raw);
    buffers_.erase(serial);
    spillable_.erase(last->last_use);
    forget_name(*last);
    if (last->backing) last->device->destroy(std::move(last->backing), [last] {});
  };
  BufferRef added(new Buffer(std::move(buffer)), destroy);
  added->self = added;
  buffers_[serial] = added.get();
  note_use(*added);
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

void Store::note_use(Buffer& buffer) {
  if (!buffer.spillable) return;
  spillable_.erase(std::exchange(buffer.last_use, ++clock_));
  spillable_[buffer.last_use] = &buffer;
}

Pin Store::pin(const BufferRef& buffer) {
  ++buffer->pins;
  note_use(*buffer);
  return {buffer.get(), [this, buffer](const Buffer*) {
            note_use(*buffer);
            if (--buffer->pins == 0) residency_changed_.wake_all();
          }};
}

void Store::keep(const BufferRef& buffer, std::uint64_t job) {
  buffer->kept_for = job;
  kept_[job].insert(buffer);
}

void Store::remove(const BufferRef& buffer) {
  forget_name(*buffer);
  if (const auto kept = kept_.find(std::exchange(buffer->kept_for, 0)); kept != kept_.end())
    kept->second.erase(buffer);
}

void Store::end_job(std::uint64_t job) {
  if (const auto kept = kept_.extract(job)) {
    for (const BufferRef& buffer : kept.mapped()) remove(buffer);
  }
}

BufferRef Store::find(std::uint32_t uid, const std::string& name) const {
  const auto found = names_.find({uid, name});
  return found != names_.end() ? found->second.lock() : nullptr;
}

}  // namespace gb
