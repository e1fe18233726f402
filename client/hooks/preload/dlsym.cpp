// Our dlsym, which hands hooks to programs that load a GPU library with dlopen.
//
// glibc resolves RTLD_NEXT and RTLD_DEFAULT relative to the return address of its dlsym. Every look-up that
// does not concern us must therefore reach it by a jump, with the program's return address still in place.
// GCC cannot guarantee a tail call, so dlsym is assembly, which jumps to what gb_choose_dlsym() returns.
#include <dlfcn.h>

#include "client/hooks/cuda/api.hpp"
#include "client/hooks/nvml/api.hpp"
#include "client/hooks/opencl/api.hpp"

namespace gb::hooks {
namespace {

// Fails as the look-up would have without us: our exported hook must not make an absent library seem present.
void* fail_lookup(void* /*handle*/, const char* name) {
  void* found = real_dlsym()(RTLD_NEXT, name);
  asm volatile("" : "+r"(found));  // no tail call: "next" must mean after this library
  return found;
}

template <class Api>
void* substitute(void* handle, const char* name) {
  void* found = real_dlsym()(handle, name);
  if (found == nullptr) return nullptr;
  if (is_ours(found)) return find_next(name, Api::library) != nullptr ? found : fail_lookup(handle, name);
  // Only functions of the API's own library are wrapped. An OpenCL loader looks its drivers' functions up by
  // the same names, and must get the real ones.
  if (void* library = library_at(found, Api::library))
    found = find_hook(Api::hooks(), name)->wrap(found, Api::of(library));
  dlerror();  // NOLINT(concurrency-mt-unsafe): per thread; the program's look-up succeeded
  return found;
}

// Null if this API leaves the look-up to glibc.
template <class Api>
Dlsym* choose_for(void* handle, const char* name) {
  if (!std::string_view(name).starts_with(Api::symbol_prefix) || find_hook(Api::hooks(), name) == nullptr)
    return nullptr;
  if (handle == RTLD_DEFAULT) return find_next(name, Api::library) != nullptr ? nullptr : fail_lookup;
  return substitute<Api>;
}

}  // namespace

extern "C" [[gnu::used, gnu::visibility("hidden")]] Dlsym* gb_choose_dlsym(void* handle, const char* name) {
  if (handle == RTLD_NEXT || name == nullptr || inside_hook) return real_dlsym();
  for (const auto choose : {choose_for<opencl::Api>, choose_for<cuda::Api>, choose_for<nvml::Api>}) {
    if (Dlsym* chosen = choose(handle, name)) return chosen;
  }
  return real_dlsym();
}

}  // namespace gb::hooks

#if defined(__x86_64__)
GB_ASM_FUNCTION("dlsym",
                "endbr64\n"
                "sub $24, %rsp\n .cfi_adjust_cfa_offset 24\n"
                "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n"
                "call gb_choose_dlsym\n"
                "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n"
                "add $24, %rsp\n .cfi_adjust_cfa_offset -24\n"
                "jmp *%rax\n")
#else
GB_ASM_FUNCTION(
    "dlsym",
    "hint 34\n"
    "stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n .cfi_offset 29, -32\n .cfi_offset 30, -24\n"
    "stp x0, x1, [sp, 16]\n"
    "bl gb_choose_dlsym\n"
    "mov x16, x0\n"
    "ldp x0, x1, [sp, 16]\n"
    "ldp x29, x30, [sp], 32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"
    "br x16\n")
#endif
