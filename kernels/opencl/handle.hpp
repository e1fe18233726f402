// Owners for OpenCL objects, and its error codes as exceptions of Cause::driver.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace gb::cl {

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};
template <class Object, auto Release>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Releaser<Release>>;

using Event = Handle<cl_event, clReleaseEvent>;
using Memory = Handle<cl_mem, clReleaseMemObject>;
using Program = Handle<cl_program, clReleaseProgram>;

void check(cl_int status, const char* call);
// From any thread.
void wait_for(const Event& event);

// Calls a clCreate function, whose last argument takes the status.
template <class Owner, class Create, class... Arguments>
Owner create(const char* call, Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owner owner(function(arguments..., &status));
  check(status, call);
  return owner;
}

}  // namespace gb::cl
