// Buffers, images and pipes. Each is charged before the driver is called, and refunded from the driver's
// destructor callback: a view or a queued command keeps an object alive after its last release.
#include "client/hooks/opencl/image_size.hpp"
#include "client/hooks/opencl/placement.hpp"
#include "kernels/opencl/identity.hpp"

namespace gb::hooks::opencl {
namespace {

using Attempt = Governor::Attempt;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool just_destroyed = false;

[[gnu::flatten]] void CL_CALLBACK on_destroyed(cl_mem /*memory*/, void* receipt) {
  Receipt(receipt).refund();
  just_destroyed = true;
}

// A size of 0 is not charged: the object is an alias, or the driver will reject it.
template <class Create>
[[gnu::always_inline]] inline cl_mem create_charged(const Api& api, cl_context context, Bytes size,
                                                    Attempt attempt, cl_int* status, Create create) {
  return charged(placement_of(api, context), size, attempt, CL_MEM_OBJECT_ALLOCATION_FAILURE, status, create,
                 [&](cl_mem memory, Receipt receipt) {
                   // Should this fail, the object stays charged until the process ends, which is the safe
                   // side.
                   api.clSetMemObjectDestructorCallback(memory, on_destroyed, receipt.token());
                 });
}

Bytes buffer_bytes(cl_mem_flags flags, size_t size, const void* host) {
  return (flags & CL_MEM_USE_HOST_PTR) != 0 && is_charged_pointer(host) ? 0 : size;
}

bool imports_memory(const cl_mem_properties* properties) {
  constexpr cl_mem_properties device_list = 0x2051;
  constexpr cl_mem_properties first_handle_type = 0x2060;  // opaque descriptor
  constexpr cl_mem_properties last_handle_type = 0x2069;
  while (properties != nullptr && *properties != 0) {
    const cl_mem_properties key = *properties++;
    if (key >= first_handle_type && key <= last_handle_type) return true;
    while (key == device_list && *properties != 0) ++properties;
    ++properties;
  }
  return false;
}

// Such an image must get the driver's error for its shape, not ours for its size.
bool is_too_large_for_any(const Api& api, cl_context context, const cl_image_desc& shape) noexcept try {
  const bool is_3d = shape.image_type == CL_MEM_OBJECT_IMAGE3D;
  const bool is_2d =
      shape.image_type == CL_MEM_OBJECT_IMAGE2D || shape.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  const bool is_array =
      shape.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY || shape.image_type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  const auto devices = cl::query_list<cl_device_id>(api.clGetContextInfo, context, CL_CONTEXT_DEVICES);
  return !devices.empty() && std::ranges::all_of(devices, [&](cl_device_id device) {
    const auto exceeds = [&](size_t extent, cl_device_info key) {
      const auto limit = cl::query<size_t>(api.clGetDeviceInfo, device, key);
      return limit != 0 && extent > limit;
    };
    if (is_3d) {
      return exceeds(shape.image_width, CL_DEVICE_IMAGE3D_MAX_WIDTH) ||
             exceeds(shape.image_height, CL_DEVICE_IMAGE3D_MAX_HEIGHT) ||
             exceeds(shape.image_depth, CL_DEVICE_IMAGE3D_MAX_DEPTH);
    }
    return exceeds(shape.image_width, CL_DEVICE_IMAGE2D_MAX_WIDTH) ||
           (is_2d && exceeds(shape.image_height, CL_DEVICE_IMAGE2D_MAX_HEIGHT)) ||
           (is_array && exceeds(shape.image_array_size, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE));
  });
} catch (const std::exception&) {
  return false;
}

template <class Create>
cl_mem create_charged_image(const Api& api, cl_context context, const cl_image_format* format,
                            const cl_image_desc* shape, cl_int* status, Create create) {
  if (format == nullptr || shape == nullptr || shape->mem_object != nullptr) return create(status);
  if (!placement_of(api, context).devices.empty() && is_too_large_for_any(api, context, *shape)) {
    if (status != nullptr) *status = CL_INVALID_IMAGE_SIZE;
    return nullptr;
  }
  return create_charged(api, context, image_bytes(*format, *shape), Attempt::bytes, status, create);
}

}  // namespace

[[gnu::flatten]] cl_mem create_buffer(To<decltype(clCreateBuffer)> next, cl_context context,
                                      cl_mem_flags flags, size_t size, void* host, cl_int* status) {
  return create_charged(*next.api, context, buffer_bytes(flags, size, host), Attempt::one_buffer, status,
                        [&](cl_int* result) { return next(context, flags, size, host, result); });
}

cl_mem create_buffer_with_properties(To<decltype(clCreateBufferWithProperties)> next, cl_context context,
                                     const cl_mem_properties* properties, cl_mem_flags flags, size_t size,
                                     void* host, cl_int* status) {
  return create_charged(*next.api, context, imports_memory(properties) ? 0 : buffer_bytes(flags, size, host),
                        Attempt::one_buffer, status,
                        [&](cl_int* result) { return next(context, properties, flags, size, host, result); });
}

cl_mem create_buffer_nv(To<CreateBufferNV> next, cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                        size_t size, void* host, cl_int* status) {
  constexpr cl_bitfield located_on_host = 1;
  return create_charged(*next.api, context, (nv_flags & located_on_host) != 0 ? 0 : size, Attempt::one_buffer,
                        status,
                        [&](cl_int* result) { return next(context, flags, nv_flags, size, host, result); });
}

cl_mem create_image(To<decltype(clCreateImage)> next, cl_context context, cl_mem_flags flags,
                    const cl_image_format* format, const cl_image_desc* shape, void* host, cl_int* status) {
  return create_charged_image(*next.api, context, format, shape, status, [&](cl_int* result) {
    return next(context, flags, format, shape, host, result);
  });
}

cl_mem create_image_with_properties(To<decltype(clCreateImageWithProperties)> next, cl_context context,
                                    const cl_mem_properties* properties, cl_mem_flags flags,
                                    const cl_image_format* format, const cl_image_desc* shape, void* host,
                                    cl_int* status) {
  const auto create = [&](cl_int* result) {
    return next(context, properties, flags, format, shape, host, result);
  };
  return imports_memory(properties) ? create(status)
                                    : create_charged_image(*next.api, context, format, shape, status, create);
}

cl_mem create_image_2d(To<decltype(clCreateImage2D)> next, cl_context context, cl_mem_flags flags,
                       const cl_image_format* format, size_t width, size_t height, size_t row_pitch,
                       void* host, cl_int* status) {
  const cl_image_desc shape{
      .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
  return create_charged_image(*next.api, context, format, &shape, status, [&](cl_int* result) {
    return next(context, flags, format, width, height, row_pitch, host, result);
  });
}

cl_mem create_image_3d(To<decltype(clCreateImage3D)> next, cl_context context, cl_mem_flags flags,
                       const cl_image_format* format, size_t width, size_t height, size_t depth,
                       size_t row_pitch, size_t slice_pitch, void* host, cl_int* status) {
  const cl_image_desc shape{.image_type = CL_MEM_OBJECT_IMAGE3D,
                            .image_width = width,
                            .image_height = height,
                            .image_depth = depth};
  return create_charged_image(*next.api, context, format, &shape, status, [&](cl_int* result) {
    return next(context, flags, format, width, height, depth, row_pitch, slice_pitch, host, result);
  });
}

cl_mem create_pipe(To<decltype(clCreatePipe)> next, cl_context context, cl_mem_flags flags,
                   cl_uint packet_size, cl_uint packets, const cl_pipe_properties* properties,
                   cl_int* status) {
  return create_charged(
      *next.api, context, Bytes{packet_size} * packets, Attempt::bytes, status,
      [&](cl_int* result) { return next(context, flags, packet_size, packets, properties, result); });
}

cl_int release_memory(To<decltype(clReleaseMemObject)> next, cl_mem memory) {
  // The program's own destructor callbacks run in here, and what they allocate or free must be seen.
  inside_hook = false;
  just_destroyed = false;
  const cl_int status = next(memory);
  if (Governor* governor = just_destroyed ? nullptr : Governor::peek()) governor->expect_refund();
  return status;
}

}  // namespace gb::hooks::opencl
