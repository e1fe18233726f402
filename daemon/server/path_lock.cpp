#include "daemon/server/path_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

bool is_still_linked(const Fd& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 && status.st_nlink != 0;
}

}  // namespace

void throw_cannot_use(const std::string& path, const std::string& flag) {
  const bool denied = errno == EACCES || errno == EROFS;
  throw_errno("cannot create " + quote(path) + (denied ? " (choose another with " + flag + ")" : ""),
              denied ? Cause::denied : Cause::failed);
}

void throw_taken(const std::string& path) {
  throw Error(Cause::failed, "another daemon is already running on " + quote(path));
}

PathLock::PathLock(const std::string& path, const std::string& flag) : name_(path + ".lock") {
  std::error_code ignored;  // opening the lock file says what is wrong
  if (const auto directory = std::filesystem::path(path).parent_path();
      create_directories(directory, ignored))
    chmod(directory.c_str(), 0755);
  // Again if the daemon before us removed the file between our opening and locking it.
  do {
    file_ = Fd(open(name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file_) throw_cannot_use(path, flag);
    if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) continue;
    if (errno == EWOULDBLOCK) throw_taken(path);
    throw_cannot_use(path, flag);
  } while (!is_still_linked(file_));
}

PathLock::~PathLock() {
  unlink(name_.c_str());
}

}  // namespace gb
