// An estimate of what an image takes: its pixels, without a driver's padding. It saturates, and never wraps.
#pragma once

#include <CL/cl.h>

#include <algorithm>

#include "proto/model/quantity.hpp"

namespace gb::hooks::opencl {

inline Bytes pixel_bytes(const cl_image_format& format) {
  Bytes channel = 4;  // the widest, also for a vendor's type
  switch (format.image_channel_data_type) {
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555:
      return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2:
      return 4;
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8:
      channel = 1;
      break;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT:
      channel = 2;
      break;
    default:
      break;
  }
  switch (format.image_channel_order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH:
      return channel;
    case CL_RG:
    case CL_RA:
    case CL_Rx:
      return 2 * channel;
    default:
      return 4 * channel;
  }
}

inline Bytes image_bytes(const cl_image_format& format, const cl_image_desc& shape) {
  const cl_mem_object_type type = shape.image_type;
  const bool is_3d = type == CL_MEM_OBJECT_IMAGE3D;
  const bool has_height = is_3d || type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  const bool is_array = type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY;
  Bytes total = 0;
  for (cl_uint level = 0; level < std::clamp<cl_uint>(shape.num_mip_levels, 1, 32); ++level) {
    const auto shrunk = [&](Bytes extent) { return extent == 0 ? 0 : std::max<Bytes>(extent >> level, 1); };
    Bytes bytes = saturating_mul(pixel_bytes(format), shrunk(shape.image_width));
    if (has_height) bytes = saturating_mul(bytes, shrunk(shape.image_height));
    if (is_3d) bytes = saturating_mul(bytes, shrunk(shape.image_depth));
    total = saturating_add(total, is_array ? saturating_mul(bytes, shape.image_array_size) : bytes);
  }
  return total;
}

}  // namespace gb::hooks::opencl
