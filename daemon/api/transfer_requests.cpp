// Requests that reach a buffer's contents.
#include <fcntl.h>
#include <fmt/format.h>

#include "daemon/api/handlers.hpp"
#include "daemon/core/transaction.hpp"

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

BufferRef buffer_of(Call& call, std::uint64_t handle) {
  BufferRef buffer = call.claim(handle).buffer;
  if (!buffer) throw Error(Cause::invalid, fmt::format("handle {} is not a buffer's", handle));
  buffer->check_not_lost();
  if (call.on(*buffer->device).fault) throw buffer->device->failure();
  return buffer;
}

Task<Residency::Pinned> pin(const Call& call, const BufferRef& buffer) {
  std::optional<Residency::Pinned> pinned;
  Wait wait(*call.api().io, forever);
  call.core().residency.pin(buffer, call.holder(), [&](Residency::Pinned outcome) {
    pinned = std::move(outcome);
    wait.wake();
  });
  while (!pinned) co_await wait.sleep();
  co_return std::move(*pinned);
}

}  // namespace

void open_window(Call& call) {
  std::shared_ptr<Window>& window = call.client().window;
  (void)call.holder();
  window.reset();
  call.enclosure.lease = call.lease(Resource::descriptors);
  Lease lease = call.lease(Resource::windows);
  call.enclosure.descriptor = make_sealed_memory("gpubudget-window", window_bytes);
  window = std::make_shared<Window>(call.enclosure.descriptor, std::move(lease));
  call.number(window_bytes);
}

Task<> pin_window(CallRef call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(*call, handle);
  if (const std::shared_ptr<Window> window = call->client().window) {
    Device& device = call->on(*buffer->device);
    window->used_on.insert(&device);
    co_await device.pin(window->mapping);
  }
  call->done();
}

Task<> transfer(CallRef call, pb::Transfer request) {
  const BufferRef buffer = buffer_of(*call, request.handle());
  const std::shared_ptr<Window> window = call->client().window;
  const Bytes size = request.size_bytes();
  if (!window || saturating_add(request.window_offset(), size) > window_bytes)
    throw Error(Cause::invalid, "the transfer is not inside this connection's window");
  if (saturating_add(request.offset(), size) > buffer->size()) {
    throw Error(Cause::invalid, fmt::format("{} bytes at offset {} do not fit in a buffer of {} bytes", size,
                                            request.offset(), buffer->size()));
  }
  if (size != 0) {
    const Residency::Pinned pinned = co_await pin(*call, buffer);
    const std::span<std::byte> bytes = window->mapping->bytes().subspan(request.window_offset(), size);
    co_await call->on(*buffer->device)
        .transfer(*buffer->storage, request.offset(), request.write(), window->mapping, bytes);
  }
  call->done();
}

Task<> checksum(CallRef call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(*call, handle);
  const Residency::Pinned pinned = co_await pin(*call, buffer);
  const Device::Check check = [call] { (void)call->session(); };
  call->number(co_await call->on(*buffer->device).checksum(*buffer->storage, buffer->size(), check));
}

// A descriptor cannot be taken back, so the buffer stays pinned and charged until the receiver lets go.
Task<> attach(CallRef call, std::uint64_t handle) {
  const BufferRef buffer = buffer_of(*call, handle);
  const DeviceInfo& device = buffer->device->info;
  if (!device.attachable) {
    throw Error(Cause::unsupported,
                fmt::format("buffers on device {} ({}) cannot be attached; read and write them instead",
                            device.index, device.name));
  }
  if (buffer->medium() == Medium::plain) {
    throw Error(Cause::unsupported,
                "this buffer is not attachable: that takes a name or the attachable flag, and room in "
                "bounds.descriptors");
  }
  Lease lease = call->lease(Resource::handles);
  call->enclosure.lease = call->lease(Resource::descriptors);
  Residency::Pinned pinned = co_await pin(*call, buffer);
  if (pinned.error) std::rethrow_exception(pinned.error);
  if (pinned.refusal) co_return call->refuse(*pinned.refusal, call->job());
  call->enclosure.descriptor =
      Fd(fcntl(static_cast<Backing&>(*buffer->storage).descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (!call->enclosure.descriptor) throw_errno("cannot share the buffer");
  grant_claim(*call->holder(), {.attachment = std::move(pinned.pin), .lease = std::move(lease)}, *call,
              {.device = device.index, .size = buffer->storage->size});
}

}  // namespace gb
