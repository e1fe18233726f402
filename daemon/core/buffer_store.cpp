#include "daemon/core/buffer_store.hpp"

#include "daemon/ledger/invariant.hpp"
#include "proto/model/text.hpp"

namespace gb {

void check_buffer_name(std::string_view name) {
  constexpr std::size_t max_bytes = 255;
  const auto reject = [&](const std::string& why) {
    throw Error(Cause::invalid, quote(name) + " is not a buffer name: " + why);
  };
  if (name.empty()) reject("it is empty");
  if (name.size() > max_bytes) reject("it is longer than " + std::to_string(max_bytes) + " bytes");
  if (name.find('/') != std::string_view::npos) reject("a slash only ever stands between a user and a name");
  if (printable(name) != name) reject("it must be UTF-8 with no control characters");
}

void Buffer::check_not_lost() const {
  if (!is_lost) return;
  throw Error(Cause::lost, "the contents of " + (facts.name().empty() ? "the buffer" : quote(facts.name())) +
                               " were lost when the daemon was restarted; free it, or allocate it anew");
}

BufferRef BufferStore::add(Buffer buffer) {
  const auto destroy = [this](Buffer* raw) {
    const BufferRef last(raw);  // keeps the charge until the storage has gone
    buffers_.erase(last->serial);
    set_idle(*last, false);
    if (last->is_spilled()) spillable_.at(last->device->info.index).spilled_sizes -= last->size();
    last->entry = {};
    forget_name(*last);
    if (last->storage) last->device->destroy(std::move(last->storage), [last] {});
  };
  BufferRef added(new Buffer(std::move(buffer)), destroy);
  added->self = added;
  buffers_[added->serial = ++count_] = added.get();
  if (added->is_spilled()) spillable_.at(added->device->info.index).spilled_sizes += added->size();
  set_idle(*added, true);
  if (const std::string& name = added->facts.name(); !name.empty()) {
    if (const BufferRef namesake = find(added->facts.uid(), name)) remove(namesake);
    names_[{added->facts.uid(), name}] = added;
    on_names_changed();
  }
  return added;
}

void BufferStore::forget_name(Buffer& buffer) {
  if (buffer.facts.name().empty()) return;
  names_.erase({buffer.facts.uid(), buffer.facts.name()});
  buffer.facts.clear_name();
  on_names_changed();
}

void BufferStore::set_idle(Buffer& buffer, bool may_be_idle) {
  const bool is_idle = may_be_idle && buffer.facts.spillable() && buffer.storage && !buffer.facts.spilled() &&
                       !buffer.is_lost && !buffer.is_moving && buffer.pins == 0;
  if (is_idle == (buffer.idle_since != 0)) return;
  auto& [idle, charges, sizes, spilled] = spillable_.at(buffer.device->info.index);
  if (is_idle) {
    idle[buffer.idle_since = ++count_] = &buffer;
    charges[buffer.payer.get()] += buffer.charge.bytes();
    sizes += buffer.size();
  } else {
    idle.erase(std::exchange(buffer.idle_since, 0));
    charges[buffer.payer.get()] -= buffer.charge.bytes();
    if (charges[buffer.payer.get()] == 0) charges.erase(buffer.payer.get());
    sizes -= buffer.size();
  }
}

void BufferStore::swap_storage(Buffer& buffer, StoragePtr& storage) {
  invariant(buffer.pins == 0, "a buffer that is pinned never moves");
  const bool is_spilled = storage->medium == Medium::spilled;
  Bytes& spilled_sizes = spillable_.at(buffer.device->info.index).spilled_sizes;
  spilled_sizes += (is_spilled ? buffer.size() : 0) - (buffer.is_spilled() ? buffer.size() : 0);
  buffer.facts.set_spilled(is_spilled);
  buffer.facts.set_stored_as(storage->stored_as);
  std::swap(buffer.storage, storage);
  set_idle(buffer, true);
  save(buffer);
  if (!storage) on_names_changed();
}

void BufferStore::set_moving(Buffer& buffer, bool is_moving) {
  buffer.is_moving = is_moving;
  set_idle(buffer, true);
  if (!is_moving) on_released();
}

Pin BufferStore::pin(const BufferRef& buffer) {
  ++buffer->pins;
  set_idle(*buffer, false);
  return {buffer.get(), [this, buffer](const Buffer*) {
            if (--buffer->pins != 0) return;
            if (buffer->is_lost) buffer->charge = {};
            set_idle(*buffer, true);
            on_released();
          }};
}

void BufferStore::keep(const BufferRef& buffer, JobId job) {
  buffer->facts.set_kept_for(job);
  kept_[job][buffer->serial] = buffer;
}

void BufferStore::remove(const BufferRef& buffer) {
  forget_name(*buffer);
  const JobId job = buffer->facts.kept_for();
  buffer->facts.clear_kept_for();
  if (buffer->entry) save(*buffer);
  if (const auto kept = kept_.find(job); kept != kept_.end()) kept->second.erase(buffer->serial);
}

void BufferStore::end_job(JobId job) {
  if (const auto kept = kept_.extract(job)) {
    for (const auto& [serial, buffer] : kept.mapped()) remove(buffer);
  }
}

void BufferStore::save(Buffer& buffer) {
  journal::Record whole;
  journal::Buffer& record = *whole.mutable_buffer() = buffer.facts;
  record.set_payer_pid(static_cast<std::uint32_t>(buffer.payer->id));
  record.clear_payer_jobs();
  record.clear_payer_gids();
  for (const Party* job = buffer.payer->parent.get(); job->scope == Scope::job; job = job->parent.get()) {
    record.add_payer_jobs(job->id);
    record.mutable_payer_gids()->Add(job->gids.begin(), job->gids.end());
  }
  journal_->put(buffer.entry, whole);
}

BufferRef BufferStore::find(std::uint32_t uid, const std::string& name) const {
  const auto found = names_.find({uid, name});
  return found != names_.end() ? found->second.lock() : nullptr;
}

}  // namespace gb
