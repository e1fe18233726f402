// Finding the real functions behind ours.
#pragma once

#include <string_view>

namespace gb::hooks {

using Dlsym = void*(void*, const char*);

// glibc's. It allocates nothing, and works before any constructor has run.
Dlsym* real_dlsym();

// A library is known by the start of its file name, such as "libOpenCL".
// The handle of the one that holds `address`, or null if that is some other. It is then never unloaded.
void* library_at(const void* address, std::string_view prefix);
// The next definition after ours; or, since that misses what a plugin brought in, any such library's.
void* find_next(const char* name, std::string_view prefix);
bool is_ours(const void* address);

}  // namespace gb::hooks
