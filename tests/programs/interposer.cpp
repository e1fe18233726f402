// Somebody else's library, whose look-ups depend on where they are made from.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

// Preloaded after the hooks, "the next getpagesize" must be libc's and not this one again.
extern "C" [[gnu::visibility("default")]] int getpagesize() noexcept {
  auto* next = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getpagesize"));
  if (next == &getpagesize) _exit(9);
  return next();
}

// Loaded as a local plugin, it must find itself in its own default scope.
extern "C" [[gnu::visibility("default")]] int guest_main() {
  const bool sees_itself = dlsym(RTLD_DEFAULT, "guest_main") != nullptr;
  auto* volatile page_size = &getpagesize;
  std::printf("the plugin sees itself: %d, page size: %d\n", static_cast<int>(sees_itself), page_size());
  return 0;
}
