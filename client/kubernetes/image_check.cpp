#include "client/kubernetes/image_check.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "client/kubernetes/names.hpp"
#include "client/session/preload_list.hpp"
#include "client/session/system_daemon.hpp"
#include "proto/model/error.hpp"
#include "proto/system/handles.hpp"

namespace gb::kubernetes {
namespace {

// Anything else, such as a pipe or a device, must not even be opened.
bool is_regular_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// Empty if it is in none of the folders where distributions keep glibc.
std::string find_library(const std::string& root, const char* name) {
  for (const char* directory : {"/lib/" GPUBUDGET_MULTIARCH, "/usr/lib/" GPUBUDGET_MULTIARCH, "/lib64",
                                "/usr/lib64", "/usr/lib", "/lib"}) {
    if (std::string path = path_in(root + directory, name); is_regular_file(path)) return path;
  }
  return "";
}

// It reads no further than it must, and at most 64 MiB: a library's string table is usually near its start.
bool file_contains(const std::string& path, std::string_view text) {
  constexpr std::size_t chunk_bytes = 65536;
  constexpr int max_chunks = 1024;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_errno("cannot read the image's " + path);
  std::string window(text.size() + chunk_bytes, ' ');  // the end of one chunk, and then the next
  for (int chunk = 0; chunk < max_chunks; ++chunk) {
    const std::size_t size =
        read_fully(file.get(), std::as_writable_bytes(std::span(window).subspan(text.size())), path);
    if (std::string_view(window.data(), text.size() + size).find(text) != std::string_view::npos) return true;
    if (size < chunk_bytes) break;
    window.copy(window.data(), text.size(), chunk_bytes);
  }
  return false;
}

void check_glibc(const std::string& root) {
  const auto unfit = [](const std::string& why) {
    return Error(Cause::unsupported, "the image needs glibc 2.28 or later, and " + why);
  };
  for (const char* name : {"libc.so.6", "libpthread.so.0", "libdl.so.2"}) {
    if (find_library(root, name).empty()) throw unfit(std::string("it has no ") + name);
  }
  // Every release since 2.28 defines this symbol version, whose name is in the string table.
  using std::string_view_literals::operator""sv;
  if (!file_contains(find_library(root, "libc.so.6"), "\0GLIBC_2.28\0"sv))
    throw unfit("its libc.so.6 is older");
}

// A volume, or a link in the image, could have put something else at these paths.
void check_mounts(const std::string& root) {
  const auto hidden = [](const std::string& path) {
    return Error(Cause::invalid, "one of the container's volumes hides " + path);
  };
  const std::string stub = path_in(container_hooks_directory, stub_name);
  for (const std::string& path : {stub, path_in(container_hooks_directory, hooks_name),
                                  std::string(preload_list::path), std::string(job_file)}) {
    if (!is_regular_file(root + path)) throw hidden(path);
  }
  if (read_file(root + preload_list::path, preload_list::max_bytes) != stub + "\n")
    throw hidden(preload_list::path);
}

}  // namespace

void check_loads_hooks(const std::string& root) {
  check_glibc(root);
  check_mounts(root);
}

}  // namespace gb::kubernetes
