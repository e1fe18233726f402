// OpenCL as its hooks see it, and how one is registered. core/entry.hpp explains what an `Api` is.
#pragma once

#include <CL/cl_icd.h>

#include <cstddef>
#include <type_traits>

#include "client/hooks/core/entry.hpp"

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
  // The first are those of the core functions, which a loader exports.
  static std::span<const Hook<Api>> hooks();
  static std::span<const Hook<Api>> extension_hooks();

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
using Next = NextCall<Api, Signature>;

}  // namespace gb::hooks::opencl

// Registers the hook of a core function.
#define GB_OPENCL_HOOK(name, hook)                                         \
  static_assert(std::is_same_v<Entry<hook>::Function, decltype(&::name)>); \
  GB_EXPORT(name, hook)                                                    \
  GB_REGISTER(opencl_hooks, name, offsetof(cl_icd_dispatch, name) / sizeof(void*), hook)

// Registers the hook of an extension function, which a program can only get by a look-up.
#define GB_OPENCL_EXTENSION_HOOK(name, hook) GB_REGISTER(opencl_extension_hooks, name, 0, hook)
