// Sole ownership of a path among daemons, by a lock file beside it.
#pragma once

#include <sys/stat.h>

#include <string>

#include "proto/model/error.hpp"
#include "proto/system/handles.hpp"

namespace gb {

// Whether the name leads to the file that was seen. Files in /run do get deleted under a daemon, and the name
// may be another daemon's by now: nothing is replaced or removed without asking this first.
bool names_file(const std::string& name, const struct stat& seen);
bool names_file(const std::string& name, const Fd& file);

struct PathTaken : Error {
  using Error::Error;
};

class PathLock {
 public:
  // Creates the directory if need be. Throws PathTaken if another daemon has the path. `flag` is how to
  // choose another.
  PathLock(std::string path, std::string flag);
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

  // Takes the lock again if its file was deleted. Throws as the constructor does.
  void renew();
  [[nodiscard]] const std::string& path() const { return path_; }
  // For a failed system call on the path.
  [[noreturn]] void fail() const;
  [[noreturn]] void fail_as_taken() const;

 private:
  std::string path_;
  std::string flag_;
  std::string name_ = path_ + ".lock";
  Fd file_;
};

}  // namespace gb
