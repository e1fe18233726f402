// A context on one device with one in-order queue, and kernels that know their own launch limits.
// OpenCL objects have owners here, and its error codes become exceptions of Cause::driver.
#pragma once

#include <CL/cl.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "proto/model/quantity.hpp"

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

struct Launch {
  std::size_t local_size;
  std::size_t global_size;  // the items, rounded up to whole groups; the kernel must ignore the excess
};

// What the driver allows this kernel, which is often less than it allows the device.
struct KernelLimits {
  std::size_t max_group_size = 1;
  std::size_t preferred_multiple = 1;
  std::array<std::size_t, 3> required_group_size{};  // from reqd_work_group_size, or zeros

  // A launch of at least `items` in the first dimension. None if the kernel requires more than it may have.
  [[nodiscard]] std::optional<Launch> launch(std::size_t items) const;
};

struct Kernel {
  Handle<cl_kernel, clReleaseKernel> handle;
  KernelLimits limits;
};

class Context {
 public:
  explicit Context(cl_device_id device);

  // Throws Cause::failed with the build log if the source does not compile.
  [[nodiscard]] Program build(std::string_view source, const std::string& options = "") const;
  [[nodiscard]] Kernel kernel(const Program& program, const std::string& name) const;
  // Drivers commit the memory only at its first use.
  [[nodiscard]] Memory allocate(Bytes size) const;

  [[nodiscard]] Event start_transfer(cl_mem memory, Bytes offset, bool write,
                                     std::span<std::byte> bytes) const;

  // These return when the work is done.
  void read(cl_mem memory, Bytes offset, std::span<std::byte> to) const;
  void write(cl_mem memory, Bytes offset, std::span<const std::byte> from) const;
  template <class... Arguments>
  void run(const Kernel& kernel, std::size_t items, const Arguments&... arguments) const {
    cl_uint index = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a cl_mem is passed as the pointer that it is
    (check(clSetKernelArg(kernel.handle.get(), index++, sizeof(Arguments),
                          static_cast<const void*>(&arguments)),
           "clSetKernelArg"),
     ...);
    launch(kernel, items);
  }

  [[nodiscard]] cl_context get() const { return context_.get(); }
  [[nodiscard]] cl_command_queue queue() const { return queue_.get(); }

 private:
  void launch(const Kernel& kernel, std::size_t items) const;

  cl_device_id device_;
  Handle<cl_context, clReleaseContext> context_;
  Handle<cl_command_queue, clReleaseCommandQueue> queue_;
};

}  // namespace gb::cl
