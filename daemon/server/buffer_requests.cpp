// Requests that make, find and let go of the daemon's own buffers.
#include <fmt/format.h>

#include "daemon/server/requests.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/names.hpp"

namespace gb {

namespace {

// NAME is the caller's own, and USER/NAME is anyone's.
BufferRef find_named(const Call& call, std::string_view path) {
  UserRef owner = call.connection().user();
  std::string_view name = path;
  if (const std::size_t slash = path.find('/'); slash != std::string_view::npos) {
    owner = call.service().users.find(path.substr(0, slash));
    name = path.substr(slash + 1);
  }
  check_buffer_name(name);
  return owner ? call.service().store.find(owner->uid, std::string(name)) : nullptr;
}

// Waits out a buffer that is still being filled. Null if there is none of that name.
Task<BufferRef> find_ready(const Call& call, const std::string& path) {
  Wait wait(*call.service().io, forever);
  wait.join(call.service().store.names_changed());
  wait.join(call.connection().state().waits);
  while (true) {
    if (BufferRef buffer = find_named(call, path); !buffer || buffer->is_ready()) co_return buffer;
    co_await wait.sleep();
    if (wait.is_cancelled())
      throw Error(Cause::failed, "cancelled while " + quote(path) + " was being created");
  }
}

Task<BufferRef> find_existing(const Call& call, const pb::Named& named) {
  Wait wait(*call.service().io, named.wait_ms());
  wait.join(call.service().store.names_changed());
  wait.join(call.connection().state().waits);
  while (true) {
    if (BufferRef buffer = co_await find_ready(call, named.name())) co_return buffer;
    if (wait.is_over()) {
      throw Error(Cause::not_found,
                  "there is no buffer named " + quote(named.name()) +
                      (named.wait_ms() != 0 ? " after " + format_time(wait.elapsed()) : ""));
    }
    co_await wait.sleep();
  }
}

void reply_with_handle(const Call& call, const BufferRef& buffer, Lease lease, bool existed) {
  buffer->check_not_lost();
  pb::Reply reply;
  pb::Claim& claim = *reply.mutable_claim();
  claim.set_handle(call.add_claim({.buffer = buffer, .lease = std::move(lease)}));
  if (!existed) {
    call.service().journal.commit_or([&] {
      call.service().store.remove(buffer);
      call.holder().claims.erase(claim.handle());
    });
  }
  claim.set_device(buffer->device->info().index);
  claim.set_size_bytes(buffer->size);
  claim.set_existed(existed);
  call.reply(reply);
  if (call.was_cut_off() && !existed) call.service().store.remove(buffer);
}

void check_reusable(const Buffer& buffer, const pb::Allocate& request, const Ask& ask) {
  const DeviceIndex device = buffer.device->info().index;
  const auto is_the_same = [&](const Option& option) {
    return option.device == device && option.size == buffer.size;
  };
  const bool is_shared_enough =
      buffer.sharing.with_all ||
      (!request.share_with_all() &&
       (!request.has_share_with_gid() || buffer.sharing.with_gid == request.share_with_gid()));
  const bool will_do = std::ranges::any_of(ask.options, is_the_same) && is_shared_enough &&
                       (buffer.spillable || !request.spillable());
  if (request.exist_ok() && will_do) return;
  throw Error(
      Cause::exists,
      fmt::format(
          "a buffer named {} already exists, of {} ({} bytes) on device {}{}", quote(buffer.name),
          format_bytes(buffer.size), buffer.size, device,
          request.exist_ok() ? ", and its size, device, sharing or spilling is not what was asked for" : ""));
}

Task<Sharing> sharing_of(const Call& call, const pb::Allocate& request) {
  Sharing sharing{.with_all = request.share_with_all(), .text = request.share_with_all() ? "all" : ""};
  if (request.has_share_with_gid() && !sharing.with_all) {
    sharing.with_gid = request.share_with_gid();
    co_await call.service().users.look_up(
        [&] { sharing.text = "group:" + group_name(request.share_with_gid()); });
  }
  co_return sharing;
}

// Each such buffer keeps a descriptor open, and a user must be left enough to connect and free them.
bool is_to_be_attachable(const Call& call, const pb::Allocate& request) {
  return request.attachable() ||
         (!request.name().empty() &&
          call.service().users.has_plenty(*call.process().user, Resource::descriptors));
}

BufferRef add_buffer(const Call& call, const pb::Allocate& request, const Ask& ask, Charge charge,
                     Sharing sharing, bool attachable) {
  Service& service = call.service();
  const UserRef& user = call.process().user;
  Device& device = call.on(service.devices.at(charge.device()));
  const Medium medium = attachable ? device.shared_medium() : Medium::plain;
  Buffer buffer{.name = request.name(),
                .uid = user->uid,
                .user = user->name(),
                .sharing = std::move(sharing),
                .size = std::ranges::find(ask.options, charge.device(), &Option::device)->size,
                .device = &device,
                .medium = medium,
                .spillable = request.spillable(),
                .payer = ask.party,
                .charge = std::move(charge)};
  buffer.lease = std::make_shared<Lease>(service.users.lease(user, resources_of(buffer)));
  return service.store.add(std::move(buffer));
}

// Returns once the bytes are back, if this was the last reference.
Task<> let_go(const Call& call, BufferRef buffer) {
  Device* device = buffer.use_count() == 1 ? buffer->device : nullptr;
  buffer.reset();
  if (device != nullptr) co_await call.on(*device).drain();
}

Task<> close_buffer(Call call, std::uint64_t handle) {
  const Claim& claim = call.claim(handle);
  BufferRef buffer = claim.attachment ? claim.attachment->self.lock() : claim.buffer;
  call.holder().claims.erase(handle);
  co_await let_go(call, std::move(buffer));
  call.done();
}

}  // namespace

Task<> allocate(Call call, pb::Allocate request) {
  Service& service = call.service();
  const std::string& name = request.name();
  const bool is_kept = request.lifetime() != pb::Allocate::HANDLES;
  if (!name.empty() || is_kept) check_buffer_name(name);
  Ask ask = call.ask(request.demand(), call.job(), call.holder().process->party, Purpose::use);
  ask.on_each = false;
  ask.one_buffer = true;
  check_not_empty(ask);
  const bool attachable = is_to_be_attachable(call, request);
  for (Option& option : ask.options) {
    if (attachable) option.granule = Device::extent(service.devices.at(option.device).shared_medium(), 1);
  }
  Lease lease = service.users.lease(call.process().user, {Resource::handles});
  Wait wait(*service.io, request.demand().wait_ms());
  wait.join(call.connection().state().waits);
  if (!name.empty()) wait.join(service.store.names_changed());
  const Sharing sharing = co_await sharing_of(call, request);

  // A lost buffer gives way, except to somebody who hopes to find its contents.
  const std::function<bool()> is_taken = [&] {
    const BufferRef namesake = name.empty() ? nullptr : find_named(call, name);
    return namesake && (!namesake->lost || request.exist_ok());
  };
  BufferRef buffer;
  while (!buffer) {
    if (is_taken()) {
      const BufferRef existing = co_await find_ready(call, name);
      if (!existing) continue;
      check_reusable(*existing, request, ask);
      co_return reply_with_handle(call, existing, std::move(lease), true);
    }
    Verdict<Grant> verdict = co_await call.obtain(ask, request.demand(), wait, is_taken);
    if (is_taken()) continue;
    if (!verdict) co_return call.refuse(verdict.refusal(), call.job());
    buffer = add_buffer(call, request, ask, std::move(verdict->charges.front()), sharing, attachable);
  }

  Device::BackingPtr backing =
      co_await buffer->device->create(buffer->medium, buffer->size, [&] { call.check_wanted(); });
  co_await buffer->device->deposit(*backing);
  buffer->backing = std::move(backing);
  service.store.names_changed().wake_all();
  if (is_kept) {
    std::string& label = call.process().kept_label;
    label = label.empty() ? "buffer " + quote(name) : "buffers of " + call.process().command;
    service.store.keep(buffer, request.lifetime() == pb::Allocate::JOB ? call.job().id : 0);
  }
  service.store.write_down(*buffer);
  reply_with_handle(call, buffer, std::move(lease), false);
}

Task<> open_buffer(Call call, pb::Named request) {
  const BufferRef buffer = co_await find_existing(call, request);
  const Peer& peer = call.connection().peer();
  const Sharing& sharing = buffer->sharing;
  if (buffer->uid != peer.uid && !sharing.with_all && !(sharing.with_gid && peer.is_in(*sharing.with_gid))) {
    throw Error(Cause::denied,
                fmt::format("user {} has not shared {} with you", buffer->user, quote(buffer->name)));
  }
  reply_with_handle(call, buffer, call.service().users.lease(call.process().user, {Resource::handles}), true);
}

Task<> remove_buffer(Call call, pb::Named request) {
  BufferRef buffer = co_await find_existing(call, request);
  const Peer& peer = call.connection().peer();
  if (buffer->uid != peer.uid && !peer.is_admin()) {
    throw Error(Cause::denied, fmt::format("{} belongs to user {}; only they or an admin may free it",
                                           quote(buffer->name), buffer->user));
  }
  call.service().store.remove(buffer);
  const std::uint32_t keeper =
      buffer.use_count() == 1 ? 0 : call.service().holders.buffer_users()[buffer.get()].pid;
  co_await let_go(call, std::move(buffer));
  call.number(keeper);
}

void close_handle(const Call& call, std::uint64_t handle) {
  if (call.claim(handle).target() != nullptr) return call.defer(close_buffer(call, handle));
  call.holder().claims.erase(handle);
  call.done();
}

}  // namespace gb
