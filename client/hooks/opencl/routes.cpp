// Connects the OpenCL hooks to each way in: exported symbols, the loader's layer, and extension look-ups.
#include <CL/cl_layer.h>

#include <new>

#include "client/hooks/opencl/api.hpp"

namespace gb::hooks::opencl {
namespace {

#define GB_CORE_HOOKS(X)                                         \
  X(clGetPlatformIDs, get_platform_ids)                          \
  X(clGetDeviceIDs, get_device_ids)                              \
  X(clGetDeviceInfo, get_device_info)                            \
  X(clCreateContext, create_context)                             \
  X(clCreateContextFromType, create_context_from_type)           \
  X(clCreateBuffer, create_buffer)                               \
  X(clCreateBufferWithProperties, create_buffer_with_properties) \
  X(clCreateImage, create_image)                                 \
  X(clCreateImageWithProperties, create_image_with_properties)   \
  X(clCreateImage2D, create_image_2d)                            \
  X(clCreateImage3D, create_image_3d)                            \
  X(clCreatePipe, create_pipe)                                   \
  X(clReleaseMemObject, release_memory)                          \
  X(clSVMAlloc, svm_alloc)                                       \
  X(clSVMFree, svm_free)                                         \
  X(clEnqueueSVMFree, enqueue_svm_free)                          \
  X(clGetExtensionFunctionAddress, get_extension)                \
  X(clGetExtensionFunctionAddressForPlatform, get_platform_extension)

#define GB_EXTENSION_HOOKS(X)                                         \
  X(clCreateBufferWithPropertiesINTEL, create_buffer_with_properties) \
  X(clCreateImageWithPropertiesINTEL, create_image_with_properties)   \
  X(clCreateBufferNV, create_buffer_nv)                               \
  X(clSVMAllocARM, svm_alloc)                                         \
  X(clSVMFreeARM, svm_free)                                           \
  X(clEnqueueSVMFreeARM, enqueue_svm_free)                            \
  X(clDeviceMemAllocINTEL, alloc_intel)                               \
  X(clSharedMemAllocINTEL, alloc_intel)                               \
  X(clMemFreeINTEL, free_intel)                                       \
  X(clMemBlockingFreeINTEL, free_intel)                               \
  X(clSVMAllocWithPropertiesKHR, alloc_khr)                           \
  X(clSVMFreeWithPropertiesKHR, free_khr)

constexpr auto extension_routes = std::to_array<Route<Api>>({GB_EXTENSION_HOOKS(GB_ROUTE)});

// These go straight to a driver, past the loader and its layers.
void* wrap_extension(void* real, const char* name, const Api* api) {
  if (real == nullptr || name == nullptr) return real;
  const Route<Api>* route = find_route<Api>(extension_routes, name);
  if (route == nullptr) route = find_route(Api::routes(), name);
  return route != nullptr ? route->wrap(real, api) : real;
}

void* get_extension(To<decltype(clGetExtensionFunctionAddress)> next, const char* name) {
  return wrap_extension(next(name), name, next.api);
}

void* get_platform_extension(To<decltype(clGetExtensionFunctionAddressForPlatform)> next,
                             cl_platform_id platform, const char* name) {
  return wrap_extension(next(platform, name), name, next.api);
}

constexpr auto core_routes = std::to_array<Route<Api>>({GB_CORE_HOOKS(GB_ROUTE)});

// One for each loader that has loaded us; they are never freed.
struct Layer {
  cl_icd_dispatch dispatch{};
  Api below{};
};

cl_int init_layer(cl_uint count, const cl_icd_dispatch* target, cl_uint* count_out,
                  const cl_icd_dispatch** dispatch_out) {
  if (target == nullptr || count_out == nullptr || dispatch_out == nullptr) return CL_INVALID_VALUE;
  auto* layer = new (std::nothrow) Layer;
  if (layer == nullptr) return CL_OUT_OF_HOST_MEMORY;
  *count_out = std::min<cl_uint>(count, sizeof(cl_icd_dispatch) / sizeof(void*));
  std::copy_n(reinterpret_cast<void* const*>(target), *count_out, reinterpret_cast<void**>(&layer->dispatch));
#define GB_COPY(name) layer->below.name = layer->dispatch.name;
  GB_OPENCL_CALLS(GB_COPY)
#define GB_INSERT(name, hook)                                     \
  layer->dispatch.name = reinterpret_cast<Entry<hook>::Function>( \
      Entry<hook>::wrap(reinterpret_cast<void*>(layer->dispatch.name), &layer->below));
  GB_CORE_HOOKS(GB_INSERT)
  *dispatch_out = &layer->dispatch;
  return CL_SUCCESS;
}

}  // namespace

std::span<const Route<Api>> Api::routes() {
  return core_routes;
}

const Api* Api::of(void* handle) {
  return table_for<Api>(handle, [](Api& api, auto find) {
#define GB_FIND(name) api.name = reinterpret_cast<decltype(api.name)>(find(#name));
    GB_OPENCL_CALLS(GB_FIND)
  });
}

GB_CORE_HOOKS(GB_EXPORT)

}  // namespace gb::hooks::opencl

extern "C" {

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] cl_int clGetLayerInfo(cl_layer_info key, size_t room, void* value,
                                                     size_t* size) {
  if (key != CL_LAYER_API_VERSION || (value != nullptr && room < sizeof(cl_layer_api_version)))
    return CL_INVALID_VALUE;
  if (value != nullptr) *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  if (size != nullptr) *size = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* target,
                                                  cl_uint* count_out, const cl_icd_dispatch** dispatch) {
  return gb::hooks::opencl::init_layer(count, target, count_out, dispatch);
}

// Newer Khronos loaders skip a layer that lacks this.
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::visibility("default")]] cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch* target,
                                                                cl_uint* count_out,
                                                                const cl_icd_dispatch** dispatch,
                                                                const cl_properties* /*properties*/) {
  return gb::hooks::opencl::init_layer(count, target, count_out, dispatch);
}
}
