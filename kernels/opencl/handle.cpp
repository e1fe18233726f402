#include "kernels/opencl/handle.hpp"

#include "proto/model/error.hpp"

namespace gb::cl {
namespace {

std::string name_of(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE:
      return "CL_DEVICE_NOT_AVAILABLE";
    case CL_COMPILER_NOT_AVAILABLE:
      return "CL_COMPILER_NOT_AVAILABLE";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
      return "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    case CL_OUT_OF_RESOURCES:
      return "CL_OUT_OF_RESOURCES";
    case CL_OUT_OF_HOST_MEMORY:
      return "CL_OUT_OF_HOST_MEMORY";
    case CL_INVALID_BUFFER_SIZE:
      return "CL_INVALID_BUFFER_SIZE";
    case CL_INVALID_BUILD_OPTIONS:
      return "CL_INVALID_BUILD_OPTIONS";
    default:
      return "OpenCL error " + std::to_string(status);
  }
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

}  // namespace gb::cl
