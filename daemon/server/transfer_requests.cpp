// Requests that reach a buffer's contents.
#include <fcntl.h>
#include <fmt/format.h>

#include "daemon/server/requests.hpp"
#include "proto/model/error.hpp"

namespace gb {

// Shared memory that a connection's transfers pass through. The client can change its contents at any
// time, and nothing else about it.
struct Window {
  Window(const Fd& file, Lease taken)
      : mapping(std::make_shared<Mapping>(Mapping::shared(file, window_bytes))), lease(std::move(taken)) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {  // NOLINT(bugprone-exception-escape): only for lack of memory
    for (Device* device : used_on) device->forget(mapping);
  }

  WindowRef mapping;
  Lease lease;
  std::set<Device*> used_on;
};

namespace {

BufferRef buffer_of(const Call& call, std::uint64_t handle) {
  BufferRef buffer = call.claim(handle).buffer;
  if (!buffer) throw Error(Cause::invalid, fmt::format("handle {} is not a buffer's", handle));
  buffer->check_not_lost();
  if (call.on(*buffer->device).fault()) throw buffer->device->failure();
  return buffer;
}

Task<Residency::Pinned> pin(const Call& call, const BufferRef& buffer) {
  return call.service().residency.pin(
      buffer, [&call](const Ask& ask) { return call.obtain(ask, pb::Demand::default_instance()); });
}

}  // namespace

void open_window(const Call& call) {
  const Users& users = call.service().users;
  const UserRef& user = call.holder().process->user;
  std::shared_ptr<Window>& window = call.connection().state().window;
  window.reset();
  Enclosure enclosure{.lease = users.lease(user, {Resource::descriptors})};
  Lease lease = users.lease(user, {Resource::windows});
  enclosure.descriptor = make_sealed_memory("gpubudget-window", window_bytes);
  window = std::make_shared<Window>(enclosure.descriptor, std::move(lease));
  call.number(window_bytes, std::move(enclosure));
}

Task<> pin_window(Call call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(call, handle);
  if (const std::shared_ptr<Window> window = call.connection().state().window) {
    window->used_on.insert(buffer->device);
    co_await buffer->device->pin(window->mapping);
  }
  call.done();
}

Task<> transfer(Call call, pb::Transfer request) {
  const BufferRef buffer = buffer_of(call, request.handle());
  const std::shared_ptr<Window> window = call.connection().state().window;
  const Bytes size = request.size_bytes();
  if (!window || saturating_add(request.window_offset(), size) > window_bytes) {
    throw Error(Cause::invalid, "the transfer is not inside this connection's window");
  }
  if (saturating_add(request.offset(), size) > buffer->size) {
    throw Error(Cause::invalid, fmt::format("{} bytes at offset {} do not fit in a buffer of {} bytes", size,
                                            request.offset(), buffer->size));
  }
  if (size != 0) {
    const Residency::Pinned pinned = co_await pin(call, buffer);
    co_await buffer->device->transfer(*buffer->backing, request.offset(), request.write(), window->mapping,
                                      window->mapping->bytes().subspan(request.window_offset(), size));
  }
  call.done();
}

Task<> checksum(Call call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(call, handle);
  const Residency::Pinned pinned = co_await pin(call, buffer);
  call.number(
      co_await buffer->device->checksum(*buffer->backing, buffer->size, [&] { call.check_wanted(); }));
}

// A descriptor cannot be taken back, so the buffer stays pinned and charged until the receiver lets go.
Task<> attach(Call call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(call, handle);
  if (buffer->device->shared_medium() == Medium::plain) {
    throw Error(Cause::unsupported,
                fmt::format("buffers on device {} ({}) cannot be attached; read and write them instead",
                            buffer->device->info().index, buffer->device->info().name));
  }
  if (buffer->medium == Medium::plain) {
    throw Error(Cause::unsupported,
                "this buffer is not attachable: that takes a name or the attachable flag, and room in "
                "bounds.descriptors");
  }
  const Users& users = call.service().users;
  Lease lease = users.lease(call.process().user, {Resource::handles});
  Enclosure enclosure{.lease = users.lease(call.process().user, {Resource::descriptors})};
  Residency::Pinned pinned = co_await pin(call, buffer);
  if (pinned.refusal) co_return call.refuse(*pinned.refusal, call.job());
  enclosure.descriptor = Fd(fcntl(buffer->backing->descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (!enclosure.descriptor) throw_errno("cannot share the buffer");

  pb::Reply reply;
  pb::Claim& claim = *reply.mutable_claim();
  claim.set_device(buffer->device->info().index);
  claim.set_size_bytes(buffer->backing->size);
  claim.set_handle(call.grant_claim({.attachment = std::move(pinned.pin), .lease = std::move(lease)}));
  call.reply(reply, std::move(enclosure));
}

}  // namespace gb
