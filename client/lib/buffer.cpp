#include "client/lib/buffer.hpp"

#include "client/session/transfer.hpp"
#include "proto/system/copy.hpp"

using namespace gb;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it

namespace {

message::Allocate allocation_of(const gpubudget_buffer_options* given) {
  if (given == nullptr) return {};
  const gpubudget_buffer_options options = read_struct(given, "options");
  const auto has = [&](std::uint32_t flag) { return (options.flags & flag) != 0; };
  if (options.flags >= 2 * GPUBUDGET_BUFFER_ATTACHABLE) {
    throw Error(Cause::unsupported,
                "options->flags has a flag that this version of the library does not know");
  }
  message::Allocate allocate{.name = options.name != nullptr ? options.name : "",
                             .exist_ok = has(GPUBUDGET_BUFFER_EXIST_OK),
                             .share_with_all = has(GPUBUDGET_BUFFER_SHARE_ALL),
                             .spillable = has(GPUBUDGET_BUFFER_SPILLABLE),
                             .attachable = has(GPUBUDGET_BUFFER_ATTACHABLE)};
  if (has(GPUBUDGET_BUFFER_KEEP) && has(GPUBUDGET_BUFFER_KEEP_FOR_JOB))
    throw Error(Cause::invalid, "options->flags names two lifetimes");
  if (has(GPUBUDGET_BUFFER_KEEP)) allocate.lifetime = message::Lifetime::kept;
  if (has(GPUBUDGET_BUFFER_KEEP_FOR_JOB)) allocate.lifetime = message::Lifetime::job;
  if (has(GPUBUDGET_BUFFER_SHARE_GROUP)) allocate.share_with_gid = options.share_gid;
  return allocate;
}

// `move` is upload or download.
gpubudget_status in_place(decltype(upload) move, gpubudget_buffer* buffer, Bytes offset, Bytes size,
                          gpubudget_piece_handler handler, void* context) {
  return guarded([&] {
    ClientSession& session = session_of(required(buffer, "buffer").session);
    required(handler, "handler");
    move(session, buffer->claim, offset, size, [&, at = offset](std::span<std::byte> piece) mutable {
      if (handler(context, at, piece.data(), piece.size()) != 0)
        throw Error(Cause::failed, "the handler stopped the transfer");
      at += piece.size();
    });
  });
}

// Uploads from const bytes, and downloads into the others.
template <class Byte>
gpubudget_status copy(gpubudget_buffer* buffer, Bytes offset, Byte* next, Bytes size) {
  return guarded([&] {
    ClientSession& session = session_of(required(buffer, "buffer").session);
    if (size != 0) required(next, "data");
    (std::is_const_v<Byte> ? upload : download)(session, buffer->claim, offset, size,
                                                [&](std::span<std::byte> piece) {
                                                  if constexpr (std::is_const_v<Byte>)
                                                    copy_in_parallel({next, piece.size()}, piece.data());
                                                  if constexpr (!std::is_const_v<Byte>)
                                                    copy_in_parallel(piece, next);
                                                  next += piece.size();
                                                });
  });
}

}  // namespace

gpubudget_status gpubudget_buffer_create(gpubudget_client* client, const gpubudget_request* request,
                                         const gpubudget_buffer_options* options, gpubudget_buffer** buffer) {
  return guarded([&] {
    ClientSession& session = session_of(required(client, "client").session);
    const gpubudget_request asked = read_struct(request, "request");
    gpubudget_buffer*& out = required(buffer, "buffer");
    message::Allocate allocate = allocation_of(options);
    allocate.demand = demand_of(session, asked);
    auto verdict = session.ask(allocate, wait_options_of(asked));
    if (!verdict) return refuse(std::move(verdict.refusal()));
    out = new gpubudget_buffer{client->session, *verdict};
    return GPUBUDGET_OK;
  });
}

gpubudget_status gpubudget_buffer_open(gpubudget_client* client, const char* name, uint64_t wait_ms,
                                       gpubudget_cancel* cancel, gpubudget_buffer** buffer) {
  return guarded([&] {
    ClientSession& session = session_of(required(client, "client").session);
    gpubudget_buffer*& out = required(buffer, "buffer");
    const message::Open open{.name = &required(name, "name"), .wait = wait_ms};
    out = new gpubudget_buffer{client->session, *session.ask(open, wait_options_of({.cancel = cancel}))};
  });
}

gpubudget_status gpubudget_buffer_free(gpubudget_client* client, const char* name) {
  return guarded([&] { session_of(required(client, "client").session).remove(&required(name, "name")); });
}

void gpubudget_buffer_close(gpubudget_buffer* buffer) {
  const CallGuard guard;
  const std::unique_ptr<gpubudget_buffer> owned(buffer);
  if (buffer != nullptr) buffer->session->close(buffer->claim.handle);
}

uint64_t gpubudget_buffer_size(const gpubudget_buffer* buffer) {
  return buffer != nullptr ? buffer->claim.size : 0;
}

int32_t gpubudget_buffer_device(const gpubudget_buffer* buffer) {
  return buffer != nullptr ? static_cast<int32_t>(buffer->claim.device) : GPUBUDGET_ANY_DEVICE;
}

gpubudget_status gpubudget_buffer_write(gpubudget_buffer* buffer, uint64_t offset, const void* data,
                                        size_t size) {
  return copy(buffer, offset, static_cast<const std::byte*>(data), size);
}

gpubudget_status gpubudget_buffer_read(gpubudget_buffer* buffer, uint64_t offset, void* data, size_t size) {
  return copy(buffer, offset, static_cast<std::byte*>(data), size);
}

gpubudget_status gpubudget_buffer_write_in_place(gpubudget_buffer* buffer, uint64_t offset, uint64_t size,
                                                 gpubudget_piece_handler handler, void* context) {
  return in_place(upload, buffer, offset, size, handler, context);
}

gpubudget_status gpubudget_buffer_read_in_place(gpubudget_buffer* buffer, uint64_t offset, uint64_t size,
                                                gpubudget_piece_handler handler, void* context) {
  return in_place(download, buffer, offset, size, handler, context);
}

gpubudget_status gpubudget_buffer_checksum(gpubudget_buffer* buffer, uint32_t* crc32) {
  return guarded([&] {
    ClientSession& session = session_of(required(buffer, "buffer").session);
    required(crc32, "crc32") =
        static_cast<uint32_t>(session.call(message::Checksum{buffer->claim.handle}).value);
  });
}
