#include "client/session/system_daemon.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "client/session/preload_list.hpp"
#include "client/session/session.hpp"
#include "proto/model/text.hpp"
#include "proto/system/handles.hpp"
#include "proto/wire/address.hpp"

namespace gb {

bool has_job_file() {
  return access(job_file, F_OK) == 0;
}

std::string token_in_job_file() {
  constexpr std::size_t max_file_bytes = 4096;
  const std::optional<std::string> text = read_file(job_file, max_file_bytes);
  if (!text) throw_errno(std::string("cannot read ") + job_file);
  if (trim(*text).empty()) throw Error(Cause::invalid, std::string(job_file) + " is empty");
  return std::string(trim(*text));
}

bool is_system_socket(const std::string& path) {
  // The hooks can use neither stat nor realpath: glibc 2.28 lacks the one, and has two forms of the other.
  const auto identify = [](const char* name) -> std::optional<std::pair<dev_t, ino_t>> {
    const Fd file(open(name, O_PATH | O_CLOEXEC));
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
    return std::pair(status.st_dev, status.st_ino);
  };
  if (path == system_socket) return true;
  const auto file = identify(path.c_str());
  return file && file == identify(system_socket);
}

bool must_use_system_daemon() {
  if (has_job_file()) return true;
  const std::string list = read_file(preload_list::path, preload_list::max_bytes).value_or("");
  if (preload_list::our_entry(list).empty()) return false;
  try {
    return !ClientSession(system_socket, message::Role::observer).welcome().exempt;
  } catch (const Error& error) {
    if (error.cause() == Cause::no_daemon) return false;
    throw;
  }
}

}  // namespace gb
