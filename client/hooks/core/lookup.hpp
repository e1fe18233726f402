// Finding the real functions behind our hooks. A library is named by the start of its file name, such as
// "libOpenCL", so that any version or bundled copy of it matches.
#pragma once

#include <string_view>

namespace gb::hooks {

using Dlsym = void*(void*, const char*);

// glibc's dlsym. Finding it allocates nothing, and works before any constructor has run.
Dlsym* real_dlsym();

// The handle of the library that contains `address`, or null if its name does not start with `prefix`.
// The library can never be unloaded afterwards.
void* library_at(const void* address, std::string_view prefix);
// The definition of `name` that comes after ours. RTLD_NEXT does not see a library that a plugin loaded with
// RTLD_LOCAL, so it falls back to any loaded library whose name starts with `prefix`.
void* find_next(const char* name, std::string_view prefix);
// Whether the address is in the hooks' own library.
bool is_ours(const void* address);

}  // namespace gb::hooks
