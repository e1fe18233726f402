// Makes a cl_mem of memory that a descriptor stands for. The daemon and its clients do it alike, and call
// the driver through the object's own table: the library then needs no loader, and hooks, which would
// charge the memory a second time, do not see it.
#pragma once

#include <CL/cl_icd.h>
#include <fcntl.h>

#include <array>

#include "kernels/opencl/identity.hpp"
#include "proto/model/error.hpp"
#include "proto/system/handles.hpp"

namespace gb::cl {

inline const cl_icd_dispatch& driver_of(const void* object) {
  return **static_cast<const cl_icd_dispatch* const*>(object);
}

inline cl_mem imported(cl_mem memory, cl_int status, const char* call) {
  if (status == CL_SUCCESS) return memory;
  if (memory != nullptr) driver_of(memory).clReleaseMemObject(memory);
  throw Error(Cause::driver,
              std::string("the driver failed: ") + call + " returned OpenCL error " + std::to_string(status));
}

// The mapping must outlive the object.
inline cl_mem import_host_memory(cl_command_queue queue, std::span<std::byte> bytes) {
  const cl_icd_dispatch& driver = driver_of(queue);
  auto* context = query<cl_context>(driver.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  cl_int status = CL_SUCCESS;
  cl_mem memory = driver.clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes.size(), bytes.data(), &status);
  return imported(memory, status, "clCreateBuffer");
}

// By cl_khr_external_memory_opaque_fd. It is not acquired: NVIDIA's driver needs no acquiring, and
// never destroys an object that is released while it is acquired.
inline cl_mem import_allocation(cl_command_queue queue, const Fd& allocation, Bytes size) {
  const cl_icd_dispatch& driver = driver_of(queue);
  auto* context = query<cl_context>(driver.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  auto* device = query<cl_device_id>(driver.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
  Fd given(fcntl(allocation.get(), F_DUPFD_CLOEXEC, 0));
  if (!given) throw_errno("cannot duplicate a descriptor");
  constexpr cl_mem_properties device_list = 0x2051;  // its name differs between versions of the headers
  const std::array<cl_mem_properties, 6> properties{CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR,
                                                    static_cast<cl_mem_properties>(given.get()),
                                                    device_list,
                                                    reinterpret_cast<cl_mem_properties>(device),
                                                    0,
                                                    0};
  cl_int status = CL_SUCCESS;
  cl_mem memory = driver.clCreateBufferWithProperties(context, properties.data(), CL_MEM_READ_WRITE, size,
                                                      nullptr, &status);
  imported(memory, status, "clCreateBufferWithProperties");
  given.release();  // it is the driver's now
  return memory;
}

}  // namespace gb::cl
