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

Buffer Buffer::of(const journal::Buffer& record) {
  Buffer buffer{.name = printable(record.name()),
                .uid = record.uid(),
                .user = printable(record.user()),
                .sharing = {.with_all = record.share_with_all(), .text = printable(record.shared_with())},
                .size = record.size_bytes(),
                .spillable = record.spillable()};
  if (record.has_share_with_gid()) buffer.sharing.with_gid = record.share_with_gid();
  if (journal::Buffer::Medium_IsValid(record.medium())) buffer.medium = static_cast<Medium>(record.medium());
  return buffer;
}

void Buffer::check_not_lost() const {
  if (!lost) return;
  throw Error(Cause::lost, "the contents of " + (name.empty() ? "the buffer" : quote(name)) +
                               " were lost when the daemon was restarted; free it, or allocate it anew");
}

void Store::write_down(Buffer& buffer) {
  journal::Record whole;
  journal::Buffer& record = *whole.mutable_buffer();
  record.set_name(buffer.name);
  record.set_uid(buffer.uid);
  record.set_user(buffer.user);
  record.set_share_with_all(buffer.sharing.with_all);
  if (buffer.sharing.with_gid) record.set_share_with_gid(*buffer.sharing.with_gid);
  record.set_shared_with(buffer.sharing.text);
  record.set_device(buffer.device->info().index);
  record.set_size_bytes(buffer.size);
  record.set_medium(static_cast<journal::Buffer::Medium>(buffer.medium));
  record.set_spillable(buffer.spillable);
  record.set_spilled(buffer.is_spilled());
  if (buffer.kept_for) record.set_kept_for(*buffer.kept_for);
  if (buffer.backing && buffer.backing->deposit) record.set_deposit(*buffer.backing->deposit);
  record.set_payer_pid(static_cast<std::uint32_t>(buffer.payer->id));
  for (const Party* job = buffer.payer->parent.get(); job->scope == Scope::job; job = job->parent.get()) {
    record.add_payer_jobs(job->id);
    record.mutable_payer_gids()->Add(job->gids.begin(), job->gids.end());
  }
  journal_->put(buffer.entry, whole);
}

void Store::replace_backing(Buffer& buffer, Device::BackingPtr backing) {
  std::swap(buffer.backing, backing);
  write_down(buffer);
  journal_->try_commit();
  buffer.device->destroy(std::move(backing));
}

BufferRef Store::add(Buffer buffer) {
  const std::uint64_t serial = ++clock_;
  const auto destroy = [this, serial](Buffer* raw) {
    const BufferRef last(raw);
    buffers_.erase(serial);
    spillable_.erase(last->last_use);
    last->entry = {};
    forget_name(*last);
    if (last->backing) last->device->destroy(std::move(last->backing), [last] {});
  };
  BufferRef added(new Buffer(std::move(buffer)), destroy);
  added->self = added;
  buffers_[serial] = added.get();
  note_use(*added);
  if (!added->name.empty()) {
    if (const BufferRef namesake = find(added->uid, added->name)) remove(namesake);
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
            if (--buffer->pins != 0) return;
            if (buffer->lost) buffer->charge = {};
            residency_changed_.wake_all();
          }};
}

void Store::keep(const BufferRef& buffer, std::uint64_t job) {
  buffer->kept_for = job;
  kept_[job].insert(buffer);
}

void Store::remove(const BufferRef& buffer) {
  forget_name(*buffer);
  const std::uint64_t job = std::exchange(buffer->kept_for, {}).value_or(0);
  if (buffer->entry) write_down(*buffer);
  if (const auto kept = kept_.find(job); kept != kept_.end()) kept->second.erase(buffer);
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
