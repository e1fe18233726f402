#include "client/lib/boundary.hpp"
#include "kernels/opencl/import.hpp"

using namespace gb;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it

struct gpubudget_attachment {
  // The daemon is told last: it takes that to mean that the memory can no longer be reached from here.
  ~gpubudget_attachment() {
    mapping.reset();
    descriptor = {};
    session->close(claim.handle);
  }

  std::shared_ptr<ClientSession> session;
  message::Claim claim;
  Fd descriptor;
  std::optional<Mapping> mapping;
};

namespace {

using AttachmentPtr = std::unique_ptr<gpubudget_attachment>;

Verdict<AttachmentPtr> attach(const gpubudget_buffer& buffer) {
  Fd descriptor;
  auto verdict = session_of(buffer.session).ask(message::Attach{buffer.claim.handle}, {}, &descriptor);
  if (!verdict) return std::move(verdict.refusal());
  auto attachment = std::make_unique<gpubudget_attachment>(buffer.session, *verdict, std::move(descriptor));
  check_arrived(attachment->descriptor);
  return attachment;
}

void check_same_device(cl_command_queue queue, const DeviceInfo& wanted) {
  const cl_icd_dispatch& driver = cl::driver_of(queue);
  auto* id = cl::query<cl_device_id>(driver.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
  while (auto* parent = cl::query<cl_device_id>(driver.clGetDeviceInfo, id, CL_DEVICE_PARENT_DEVICE))
    id = parent;
  auto* platform = cl::query<cl_platform_id>(driver.clGetDeviceInfo, id, CL_DEVICE_PLATFORM);
  for (const cl::FoundDevice& found :
       cl::devices_of({driver.clGetPlatformInfo, driver.clGetDeviceIDs, driver.clGetDeviceInfo}, platform)) {
    if (found.id == id && same_device(found.info, wanted)) return;
  }
  throw Error(Cause::invalid, "the queue is not on device " + std::to_string(wanted.index) + " (" +
                                  wanted.name + "), where the buffer is");
}

void CL_CALLBACK detach_with(cl_mem /*memory*/, void* attachment) {
  gpubudget_detach(static_cast<gpubudget_attachment*>(attachment));
}

}  // namespace

gpubudget_status gpubudget_buffer_attach_opencl(gpubudget_buffer* buffer, cl_command_queue queue,
                                                cl_mem* memory) {
  return guarded([&] {
    const DeviceInfo& device = *session_of(required(buffer, "buffer").session).device(buffer->claim.device);
    cl_mem& out = required(memory, "memory");
    if (queue == nullptr) throw Error(Cause::invalid, "queue must not be NULL");
    check_same_device(queue, device);
    Verdict<AttachmentPtr> verdict = attach(*buffer);
    if (!verdict) return refuse(std::move(verdict.refusal()));
    gpubudget_attachment& attachment = **verdict;
    if (device.type == DeviceType::cpu)
      attachment.mapping = Mapping::shared(attachment.descriptor, attachment.claim.size);
    cl_mem made = attachment.mapping
                      ? cl::import_host_memory(queue, attachment.mapping->bytes())
                      : cl::import_allocation(queue, attachment.descriptor, buffer->claim.size);
    attachment.descriptor = {};
    out = cl::imported(made,
                       cl::driver_of(made).clSetMemObjectDestructorCallback(made, detach_with, &attachment),
                       "clSetMemObjectDestructorCallback");
    (void)verdict->release();  // NOLINT(bugprone-unused-return-value): the callback has it
    return GPUBUDGET_OK;
  });
}

gpubudget_status gpubudget_buffer_attach(gpubudget_buffer* buffer, gpubudget_attachment** attachment) {
  return guarded([&] {
    gpubudget_attachment*& out = required(attachment, "attachment");
    Verdict<AttachmentPtr> verdict = attach(required(buffer, "buffer"));
    if (!verdict) return refuse(std::move(verdict.refusal()));
    out = verdict->release();
    return GPUBUDGET_OK;
  });
}

int gpubudget_attachment_fd(const gpubudget_attachment* attachment) {
  return attachment != nullptr ? attachment->descriptor.get() : -1;
}

uint64_t gpubudget_attachment_size(const gpubudget_attachment* attachment) {
  return attachment != nullptr ? attachment->claim.size : 0;
}

// A forked child has no such mapping, and something else may be at its address by now.
void gpubudget_detach(gpubudget_attachment* attachment) {
  const CallGuard guard;
  if (attachment != nullptr && (!attachment->mapping || !attachment->session->is_inherited()))
    delete attachment;
}
