#include "kernels/opencl/handle.hpp"

#include <map>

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

}  // namespace gb::cl
