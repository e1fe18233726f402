// Stands in for the OpenCL loader, since a real driver takes longer to open a context than a hundred inputs
// take to run. Buffers are heap memory that the sanitizers watch; kernels do nothing; and a buffer of 13
// bytes fails.
#include <CL/cl_icd.h>

#include <cstring>
#include <span>
#include <vector>

#include "tests/fuzz/targets.hpp"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
struct _cl_mem {
  std::vector<std::byte> owned;
  std::span<std::byte> bytes;

  std::byte* at(size_t offset, size_t size) const {
    gb::fuzz::require(offset <= bytes.size() && size <= bytes.size() - offset,
                      "a transfer is inside its buffer");
    return bytes.data() + offset;
  }
};

namespace {

// Every object but a buffer is this one, which starts with the driver's table as they all must.
template <class Handle>
Handle any_object() {
  static const cl_icd_dispatch table{.clGetCommandQueueInfo = clGetCommandQueueInfo,
                                     .clCreateBuffer = clCreateBuffer};
  static const cl_icd_dispatch* object = &table;
  return reinterpret_cast<Handle>(&object);
}

cl_int done(cl_event* event) {
  if (event != nullptr) *event = any_object<cl_event>();
  return CL_SUCCESS;
}

}  // namespace

// What is made is made at once, what is asked is not known, and the rest succeeds.
// clang-format off
cl_context clCreateContext(const cl_context_properties*, cl_uint, const cl_device_id*,
                           void (*)(const char*, const void*, size_t, void*), void*, cl_int*) {
  return any_object<cl_context>();
}
cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, cl_command_queue_properties, cl_int*) {
  return any_object<cl_command_queue>();
}
cl_program clCreateProgramWithSource(cl_context, cl_uint, const char**, const size_t*, cl_int*) {
  return any_object<cl_program>();
}
cl_kernel clCreateKernel(cl_program, const char*, cl_int*) { return any_object<cl_kernel>(); }

cl_int clGetCommandQueueInfo(cl_command_queue, cl_command_queue_info, size_t, void*, size_t*) { return -1; }
cl_int clGetDeviceInfo(cl_device_id, cl_device_info, size_t, void*, size_t*) { return -1; }
cl_int clGetKernelWorkGroupInfo(cl_kernel, cl_device_id, cl_uint, size_t, void*, size_t*) { return -1; }

cl_int clBuildProgram(cl_program, cl_uint, const cl_device_id*, const char*, void (*)(cl_program, void*),
                      void*) { return CL_SUCCESS; }
cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const void*) { return CL_SUCCESS; }
cl_int clGetEventInfo(cl_event, cl_event_info, size_t, void*, size_t*) { return CL_SUCCESS; }
cl_int clFlush(cl_command_queue) { return CL_SUCCESS; }
cl_int clFinish(cl_command_queue) { return CL_SUCCESS; }
cl_int clWaitForEvents(cl_uint, const cl_event*) { return CL_SUCCESS; }
cl_int clReleaseCommandQueue(cl_command_queue) { return CL_SUCCESS; }
cl_int clReleaseContext(cl_context) { return CL_SUCCESS; }
cl_int clReleaseEvent(cl_event) { return CL_SUCCESS; }
cl_int clReleaseKernel(cl_kernel) { return CL_SUCCESS; }
cl_int clReleaseProgram(cl_program) { return CL_SUCCESS; }
// clang-format on

cl_mem clCreateBuffer(cl_context, cl_mem_flags, size_t size, void* host, cl_int* status) {
  if (size == 13) {
    *status = CL_OUT_OF_RESOURCES;
    return nullptr;
  }
  auto* memory = new _cl_mem{std::vector<std::byte>(host != nullptr ? 0 : size)};
  memory->bytes = {host != nullptr ? static_cast<std::byte*>(host) : memory->owned.data(), size};
  return memory;
}

cl_int clReleaseMemObject(cl_mem memory) {
  delete memory;
  return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue, cl_kernel, cl_uint, const size_t*, const size_t*,
                              const size_t*, cl_uint, const cl_event*, cl_event* event) {
  return done(event);
}

cl_int clEnqueueReadBuffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t size, void* to,
                           cl_uint, const cl_event*, cl_event* event) {
  std::memcpy(to, memory->at(offset, size), size);
  return done(event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t size,
                            const void* from, cl_uint, const cl_event*, cl_event* event) {
  std::memcpy(memory->at(offset, size), from, size);
  return done(event);
}

void* clEnqueueMapBuffer(cl_command_queue, cl_mem memory, cl_bool, cl_map_flags, size_t offset, size_t size,
                         cl_uint, const cl_event*, cl_event*, cl_int*) {
  return memory->at(offset, size);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue, cl_mem, void*, cl_uint, const cl_event*, cl_event* event) {
  return done(event);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
