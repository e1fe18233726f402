// An estimate of an image's size in memory: its pixels, without the driver's padding. A size too large for
// 64 bits saturates, so that it is refused.
#pragma once

#include <CL/cl.h>

#include <algorithm>

#include "proto/model/quantity.hpp"

namespace gb::hooks::opencl {

inline Bytes pixel_bytes(const cl_image_format& format) {
  const auto type_is = [&](auto... types) {
    return ((format.image_channel_data_type == cl_uint(types)) || ...);
  };
  const auto order_is = [&](auto... orders) {
    return ((format.image_channel_order == cl_uint(orders)) || ...);
  };
  // These pack all channels into one word.
  if (type_is(CL_UNORM_SHORT_565, CL_UNORM_SHORT_555)) return 2;
  if (type_is(CL_UNORM_INT_101010, CL_UNORM_INT_101010_2)) return 4;
  Bytes channel = 4;  // the widest standard type, which an unknown type is taken to be
  if (type_is(CL_SNORM_INT8, CL_UNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8)) channel = 1;
  if (type_is(CL_SNORM_INT16, CL_UNORM_INT16, CL_SIGNED_INT16, CL_UNSIGNED_INT16, CL_HALF_FLOAT)) channel = 2;
  if (order_is(CL_R, CL_A, CL_INTENSITY, CL_LUMINANCE, CL_DEPTH)) return channel;
  return order_is(CL_RG, CL_RA, CL_Rx) ? 2 * channel : 4 * channel;
}

// Which of a descriptor's extents count for its type of image.
struct ImageKind {
  bool has_height;
  bool has_depth;
  bool is_array;
};

inline ImageKind kind_of(const cl_image_desc& shape) {
  const cl_mem_object_type type = shape.image_type;
  const bool is_3d = type == CL_MEM_OBJECT_IMAGE3D;
  return {.has_height = is_3d || type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY,
          .has_depth = is_3d,
          .is_array = type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY};
}

inline Bytes image_bytes(const cl_image_format& format, const cl_image_desc& shape) {
  const ImageKind kind = kind_of(shape);
  Bytes total = 0;
  for (cl_uint level = 0; level < std::clamp<cl_uint>(shape.num_mip_levels, 1, 32); ++level) {
    const auto shrunk = [&](Bytes extent) { return extent == 0 ? 0 : std::max<Bytes>(extent >> level, 1); };
    Bytes bytes = saturating_mul(pixel_bytes(format), shrunk(shape.image_width));
    if (kind.has_height) bytes = saturating_mul(bytes, shrunk(shape.image_height));
    if (kind.has_depth) bytes = saturating_mul(bytes, shrunk(shape.image_depth));
    total = saturating_add(total, kind.is_array ? saturating_mul(bytes, shape.image_array_size) : bytes);
  }
  return total;
}

}  // namespace gb::hooks::opencl
