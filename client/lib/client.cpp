#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/lib/boundary.hpp"

using namespace gb;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it

gpubudget_status gpubudget_connect(const char* socket_path, gpubudget_client** client) {
  return guarded([&] {
    gpubudget_client*& out = required(client, "client");
    const auto destroy = [](ClientSession* session) {
      if (!session->is_inherited()) delete session;
    };
    out = new gpubudget_client{
        {new ClientSession(socket_path != nullptr ? socket_path : "", message::Role::holder), destroy}};
    out->session->stay_in_touch();
  });
}

void gpubudget_disconnect(gpubudget_client* client) {
  const CallGuard guard;
  delete client;
}

gpubudget_status gpubudget_get_device(gpubudget_client* client, uint32_t position, gpubudget_device* device) {
  return guarded([&] {
    const ClientSession& session = session_of(required(client, "client").session);
    const DeviceSet given = session.welcome().job_devices;
    for (const DeviceInfo& info : session.welcome().devices) {
      if ((!given.empty() && !given.contains(info.index)) || position-- != 0) continue;
      const gpubudget_device value{.name = info.name.c_str(),
                                   .uuid = info.uuid.c_str(),
                                   .pci_address = info.pci_address.c_str(),
                                   .global_bytes = info.global_bytes,
                                   .max_alloc_bytes = info.max_alloc_bytes,
                                   .ceiling_bytes = session.page().lines.at(info.index).ceiling(),
                                   .index = static_cast<std::int32_t>(info.index),
                                   .attachable = info.attachable ? 1 : 0};
      if (!write_struct(value, device)) throw Error(Cause::invalid, "device->struct_size is not set");
      return;
    }
    throw Error(Cause::not_found, "there are no more devices");
  });
}

gpubudget_status gpubudget_available(gpubudget_client* client, int32_t device, uint64_t* bytes) {
  return guarded([&] {
    ClientSession& session = session_of(required(client, "client").session);
    Bytes most = 0;
    for (const DeviceIndex index : devices_for(session, device))
      most = std::max(most, session.call(message::Available{index}).value);
    required(bytes, "bytes") = most;
  });
}

gpubudget_status gpubudget_cancel_create(gpubudget_cancel** cancel) {
  return guarded([&] {
    gpubudget_cancel*& out = required(cancel, "cancel");
    Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!event) throw_errno("cannot create an eventfd");
    out = new gpubudget_cancel{std::move(event)};
  });
}

// Not libc's write, which is a cancellation point; and nothing that is unsafe in a signal handler.
void gpubudget_cancel_trigger(gpubudget_cancel* cancel) {
  constexpr eventfd_t one = 1;
  if (cancel != nullptr) syscall(SYS_write, cancel->event.get(), &one, sizeof one);
}

void gpubudget_cancel_destroy(gpubudget_cancel* cancel) {
  const CallGuard guard;
  delete cancel;
}
