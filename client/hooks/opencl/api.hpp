// The OpenCL face: the functions that its hooks call for themselves, and the hooks.
#pragma once

#include <CL/cl_icd.h>

#include "client/hooks/entry.hpp"

namespace gb::hooks::opencl {

#define GB_OPENCL_CALLS(X) \
  X(clCreateContext)       \
  X(clGetContextInfo)      \
  X(clGetDeviceIDs)        \
  X(clGetDeviceInfo)       \
  X(clGetPlatformIDs)      \
  X(clGetPlatformInfo)     \
  X(clReleaseEvent)        \
  X(clSetEventCallback)    \
  X(clSetMemObjectDestructorCallback)

struct Api {
#define GB_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses): a declarator
  GB_OPENCL_CALLS(GB_MEMBER)
#undef GB_MEMBER

  static constexpr std::string_view library = "libOpenCL";
  static constexpr std::string_view symbol_prefix = "cl";
  static const Api* of(void* handle);
  // What a loader exports.
  static std::span<const Route<Api>> routes();

  template <class R, class... A>
  static R missing(A... arguments) {
    if constexpr (std::is_same_v<R, cl_int>) {
      return CL_PLATFORM_NOT_FOUND_KHR;
    } else {
      (set_status(arguments), ...);
      return R();
    }
  }

 private:
  static void set_status(cl_int* status) {
    if (status != nullptr) *status = CL_PLATFORM_NOT_FOUND_KHR;
  }
  static void set_status(auto /*other*/) {}
};

template <class Signature>
using To = Next<Api, Signature>;

// Extensions that the headers may not have.
using CreateBufferNV = cl_mem(cl_context, cl_mem_flags, cl_bitfield, size_t, void*, cl_int*);
using AllocIntel = void*(cl_context, cl_device_id, const cl_ulong*, size_t, cl_uint, cl_int*);
using FreeIntel = cl_int(cl_context, void*);
using AllocKhr = void*(cl_context, const cl_ulong*, cl_uint, size_t, cl_int*);
using FreeKhr = cl_int(cl_context, const cl_ulong*, cl_bitfield, void*);
using ContextNotify = void(CL_CALLBACK*)(const char*, const void*, size_t, void*);
using SvmFreeCallback = void(CL_CALLBACK*)(cl_command_queue, cl_uint, void**, void*);

// devices.cpp
cl_int get_platform_ids(To<decltype(clGetPlatformIDs)> next, cl_uint room, cl_platform_id* platforms,
                        cl_uint* count);
cl_int get_device_ids(To<decltype(clGetDeviceIDs)> next, cl_platform_id platform, cl_device_type type,
                      cl_uint room, cl_device_id* devices, cl_uint* count);
cl_int get_device_info(To<decltype(clGetDeviceInfo)> next, cl_device_id device, cl_device_info key,
                       size_t room, void* value, size_t* size);
cl_context create_context(To<decltype(clCreateContext)> next, const cl_context_properties* properties,
                          cl_uint count, const cl_device_id* devices, ContextNotify notify, void* data,
                          cl_int* status);
cl_context create_context_from_type(To<decltype(clCreateContextFromType)> next,
                                    const cl_context_properties* properties, cl_device_type type,
                                    ContextNotify notify, void* data, cl_int* status);

// memory.cpp
cl_mem create_buffer(To<decltype(clCreateBuffer)> next, cl_context context, cl_mem_flags flags, size_t size,
                     void* host, cl_int* status);
cl_mem create_buffer_with_properties(To<decltype(clCreateBufferWithProperties)> next, cl_context context,
                                     const cl_mem_properties* properties, cl_mem_flags flags, size_t size,
                                     void* host, cl_int* status);
cl_mem create_buffer_nv(To<CreateBufferNV> next, cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                        size_t size, void* host, cl_int* status);
cl_mem create_image(To<decltype(clCreateImage)> next, cl_context context, cl_mem_flags flags,
                    const cl_image_format* format, const cl_image_desc* shape, void* host, cl_int* status);
cl_mem create_image_with_properties(To<decltype(clCreateImageWithProperties)> next, cl_context context,
                                    const cl_mem_properties* properties, cl_mem_flags flags,
                                    const cl_image_format* format, const cl_image_desc* shape, void* host,
                                    cl_int* status);
cl_mem create_image_2d(To<decltype(clCreateImage2D)> next, cl_context context, cl_mem_flags flags,
                       const cl_image_format* format, size_t width, size_t height, size_t row_pitch,
                       void* host, cl_int* status);
cl_mem create_image_3d(To<decltype(clCreateImage3D)> next, cl_context context, cl_mem_flags flags,
                       const cl_image_format* format, size_t width, size_t height, size_t depth,
                       size_t row_pitch, size_t slice_pitch, void* host, cl_int* status);
cl_mem create_pipe(To<decltype(clCreatePipe)> next, cl_context context, cl_mem_flags flags,
                   cl_uint packet_size, cl_uint packets, const cl_pipe_properties* properties,
                   cl_int* status);
cl_int release_memory(To<decltype(clReleaseMemObject)> next, cl_mem memory);

// pointers.cpp
void* svm_alloc(To<decltype(clSVMAlloc)> next, cl_context context, cl_svm_mem_flags flags, size_t size,
                cl_uint alignment);
void svm_free(To<decltype(clSVMFree)> next, cl_context context, void* pointer);
cl_int enqueue_svm_free(To<decltype(clEnqueueSVMFree)> next, cl_command_queue queue, cl_uint count,
                        void** pointers, SvmFreeCallback callback, void* data, cl_uint wait_count,
                        const cl_event* wait_list, cl_event* event);
void* alloc_intel(To<AllocIntel> next, cl_context context, cl_device_id device, const cl_ulong* properties,
                  size_t size, cl_uint alignment, cl_int* status);
cl_int free_intel(To<FreeIntel> next, cl_context context, void* pointer);
void* alloc_khr(To<AllocKhr> next, cl_context context, const cl_ulong* properties, cl_uint type, size_t size,
                cl_int* status);
cl_int free_khr(To<FreeKhr> next, cl_context context, const cl_ulong* properties, cl_bitfield flags,
                void* pointer);
bool is_charged_pointer(const void* address) noexcept;

}  // namespace gb::hooks::opencl
