#include "kernels/opencl/context.hpp"

#include <algorithm>
#include <map>

#include "kernels/opencl/identity.hpp"
#include "proto/model/error.hpp"

namespace gb::cl {
namespace {

std::string name_of(cl_int status) {
  const std::map<cl_int, const char*> names{
      {CL_DEVICE_NOT_AVAILABLE, "CL_DEVICE_NOT_AVAILABLE"},
      {CL_COMPILER_NOT_AVAILABLE, "CL_COMPILER_NOT_AVAILABLE"},
      {CL_MEM_OBJECT_ALLOCATION_FAILURE, "CL_MEM_OBJECT_ALLOCATION_FAILURE"},
      {CL_OUT_OF_RESOURCES, "CL_OUT_OF_RESOURCES"},
      {CL_OUT_OF_HOST_MEMORY, "CL_OUT_OF_HOST_MEMORY"},
      {CL_INVALID_BUFFER_SIZE, "CL_INVALID_BUFFER_SIZE"},
      {CL_INVALID_BUILD_OPTIONS, "CL_INVALID_BUILD_OPTIONS"}};
  return names.contains(status) ? names.at(status) : "OpenCL error " + std::to_string(status);
}

}  // namespace

void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) {
    throw Error(Cause::driver, std::string("the driver failed: ") + call + " returned " + name_of(status));
  }
}

void wait_for(const Event& event) {
  cl_event raw = event.get();
  check(clWaitForEvents(1, &raw), "clWaitForEvents");
}

std::optional<Launch> KernelLimits::launch(std::size_t items) const {
  if (required_group_size[0] * required_group_size[1] * required_group_size[2] > max_group_size)
    return std::nullopt;
  std::size_t local = required_group_size[0];
  if (local == 0) {
    // One size whatever the number of items, since some drivers compile a kernel anew for each size.
    local = max_group_size >= preferred_multiple ? max_group_size - max_group_size % preferred_multiple
                                                 : max_group_size;
  }
  return Launch{.local_size = local, .global_size = round_up(items, local)};
}

Context::Context(cl_device_id device)
    : device_(device),
      context_(create<decltype(context_)>("clCreateContext", clCreateContext, nullptr, 1U, &device, nullptr,
                                          nullptr)),
      queue_(create<decltype(queue_)>("clCreateCommandQueue", clCreateCommandQueue, get(), device, 0U)) {}

Program Context::build(std::string_view source, const std::string& options) const {
  const char* text = source.data();  // NOLINT(bugprone-suspicious-stringview-data-usage): the length goes too
  const std::size_t length = source.size();
  auto program =
      create<Program>("clCreateProgramWithSource", clCreateProgramWithSource, get(), 1U, &text, &length);
  const cl_int status = clBuildProgram(program.get(), 1, &device_, options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    const std::string log = query_text(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG);
    throw Error(Cause::failed, "the kernels do not compile; the build log says:\n" + printable_lines(log));
  }
  check(status, "clBuildProgram");
  return program;
}

Kernel Context::kernel(const Program& program, const std::string& name) const {
  Kernel kernel{
      create<decltype(Kernel::handle)>("clCreateKernel", clCreateKernel, program.get(), name.c_str())};
  const auto ask = [&](cl_kernel_work_group_info key) {
    return std::max<std::size_t>(
        1, query<std::size_t>(clGetKernelWorkGroupInfo, kernel.handle.get(), device_, key));
  };
  kernel.limits.max_group_size = ask(CL_KERNEL_WORK_GROUP_SIZE);
  kernel.limits.preferred_multiple = ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
  kernel.limits.required_group_size = query<std::array<std::size_t, 3>>(
      clGetKernelWorkGroupInfo, kernel.handle.get(), device_, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
  const auto per_dimension = query_list<std::size_t>(clGetDeviceInfo, device_, CL_DEVICE_MAX_WORK_ITEM_SIZES);
  if (!per_dimension.empty()) {
    kernel.limits.max_group_size = std::clamp<std::size_t>(per_dimension[0], 1, kernel.limits.max_group_size);
  }
  return kernel;
}

Memory Context::allocate(Bytes size) const {
  return create<Memory>("clCreateBuffer", clCreateBuffer, get(), cl_mem_flags{CL_MEM_READ_WRITE}, size,
                        nullptr);
}

Event Context::start_transfer(cl_mem memory, Bytes offset, bool write, std::span<std::byte> bytes) const {
  cl_event raw = nullptr;
  if (write) {
    check(
        clEnqueueWriteBuffer(queue(), memory, CL_FALSE, offset, bytes.size(), bytes.data(), 0, nullptr, &raw),
        "clEnqueueWriteBuffer");
  } else {
    check(
        clEnqueueReadBuffer(queue(), memory, CL_FALSE, offset, bytes.size(), bytes.data(), 0, nullptr, &raw),
        "clEnqueueReadBuffer");
  }
  // The transfer is under way whatever this says, and waiting for it flushes again and gives its outcome.
  (void)clFlush(queue());
  return Event(raw);
}

void Context::read(cl_mem memory, Bytes offset, std::span<std::byte> to) const {
  check(clEnqueueReadBuffer(queue(), memory, CL_TRUE, offset, to.size(), to.data(), 0, nullptr, nullptr),
        "clEnqueueReadBuffer");
}

void Context::write(cl_mem memory, Bytes offset, std::span<const std::byte> from) const {
  check(clEnqueueWriteBuffer(queue(), memory, CL_TRUE, offset, from.size(), from.data(), 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
}

void Context::launch(const Kernel& kernel, std::size_t items) const {
  if (items == 0) return;
  const std::optional<Launch> shape = kernel.limits.launch(items);
  if (!shape) throw Error(Cause::driver, "a kernel requires a larger work-group than the device allows");
  // The event, since clFinish may report success for a command that failed.
  cl_event raw = nullptr;
  check(clEnqueueNDRangeKernel(queue(), kernel.handle.get(), 1, nullptr, &shape->global_size,
                               &shape->local_size, 0, nullptr, &raw),
        "clEnqueueNDRangeKernel");
  const Event event(raw);
  check(clFinish(queue()), "clFinish");
  cl_int outcome = CL_COMPLETE;
  check(clGetEventInfo(raw, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof outcome, &outcome, nullptr),
        "clGetEventInfo");
  check(outcome, "a kernel");
}

}  // namespace gb::cl
