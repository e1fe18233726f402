// A program that knows nothing of OpenCL, and loads a plugin that does, as Python does its modules.
//   test-plugin-host local|deep PLUGIN      runs the plugin
//   test-plugin-host probe PLUGIN           tells what dlsym and dlerror say, with no OpenCL loaded
#include <dlfcn.h>

#include <cstdio>
#include <string_view>

namespace {

void probe(const char* what, void* handle, const char* name) {
  const bool found = dlsym(handle, name) != nullptr;
  const bool has_error = dlerror() != nullptr;  // NOLINT(concurrency-mt-unsafe): one thread
  std::printf("%s %s: %s, %s\n", what, name, found ? "found" : "missing",
              has_error ? "an error" : "no error");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view mode = argv[1];
  void* plugin = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL | (mode == "deep" ? RTLD_DEEPBIND : 0));
  if (plugin == nullptr) return 3;
  if (mode == "probe") {
    for (const char* name : {"clCreateBuffer", "cuInit", "cuMemAlloc_v2", "printf", "nothing_at_all"}) {
      probe("default", RTLD_DEFAULT, name);
      probe("program", dlopen(nullptr, RTLD_NOW), name);
      probe("plugin", plugin, name);
    }
  }
  return reinterpret_cast<int (*)()>(dlsym(plugin, "guest_main"))();
}
