#include "client/hooks/core/lookup.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>
#include <climits>

namespace gb::hooks {
namespace {

#if defined(__x86_64__)
constexpr const char* first_glibc = "GLIBC_2.2.5";
#else
constexpr const char* first_glibc = "GLIBC_2.17";
#endif

bool is_named(std::string_view path, std::string_view prefix) {
  return path.substr(path.rfind('/') + 1).starts_with(prefix);
}

void* open_loaded(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    std::array<char, PATH_MAX> path{};
  } search{prefix};
  // The callback only copies the path: dl_iterate_phdr holds a lock under which dlopen could deadlock.
  const auto note = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    Search& found = *static_cast<Search*>(data);
    if (!is_named(object->dlpi_name, found.prefix)) return 0;
    std::string_view(object->dlpi_name).copy(found.path.data(), found.path.size() - 1);
    return 1;
  };
  return dl_iterate_phdr(note, &search) != 0 ? dlopen(search.path.data(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

}  // namespace

Dlsym* real_dlsym() {
  static constinit std::atomic<Dlsym*> known{};
  if (Dlsym* function = known.load(std::memory_order_relaxed)) return function;
  void* function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  if (function == nullptr) function = dlvsym(RTLD_NEXT, "dlsym", first_glibc);
  return known = reinterpret_cast<Dlsym*>(function);
}

void* library_at(const void* address, std::string_view prefix) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || !is_named(info.dli_fname, prefix)) return nullptr;
  return dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

void* find_next(const char* name, std::string_view prefix) {
  void* library = open_loaded(prefix);
  void* function = real_dlsym()(RTLD_NEXT, name);
  if (function == nullptr && library != nullptr) function = real_dlsym()(library, name);
  dlerror();  // NOLINT(concurrency-mt-unsafe): per thread; the program must not see our failures
  return function;
}

bool is_ours(const void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  return dladdr(address, &theirs) != 0 && dladdr(reinterpret_cast<void*>(&is_named), &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

}  // namespace gb::hooks
