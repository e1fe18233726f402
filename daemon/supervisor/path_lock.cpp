#include "daemon/supervisor/path_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "proto/model/text.hpp"

namespace gb {

bool names_file(const std::string& name, const struct stat& seen) {
  struct stat now{};
  // A passing error is no reason to think that the file has gone.
  if (lstat(name.c_str(), &now) != 0) return errno != ENOENT && errno != ENOTDIR;
  return now.st_ino == seen.st_ino && now.st_dev == seen.st_dev;
}

bool names_file(const std::string& name, const Fd& file) {
  struct stat seen{};
  return file && (fstat(file.get(), &seen) != 0 || names_file(name, seen));
}

PathLock::PathLock(std::string path, std::string flag) : path_(std::move(path)), flag_(std::move(flag)) {
  renew();
}

PathLock::~PathLock() {
  if (names_file(name_, file_)) unlink(name_.c_str());
}

// It loops because the daemon before us may remove the file between our opening and locking it.
void PathLock::renew() {
  while (!names_file(name_, file_)) {
    std::error_code ignored;  // opening the lock file says what is wrong
    if (const auto directory = std::filesystem::path(path_).parent_path();
        create_directories(directory, ignored))
      chmod(directory.c_str(), 0755);
    Fd file(open(name_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file || flock(file.get(), LOCK_EX | LOCK_NB) != 0) errno == EWOULDBLOCK ? fail_as_taken() : fail();
    file_ = std::move(file);
  }
}

void PathLock::fail() const {
  const bool denied = errno == EACCES || errno == EROFS;
  throw_errno("cannot create " + quote(path_) + (denied ? " (choose another with " + flag_ + ")" : ""),
              denied ? Cause::denied : Cause::failed);
}

void PathLock::fail_as_taken() const {
  throw PathTaken(Cause::failed, "another daemon is already running on " + quote(path_));
}

}  // namespace gb
