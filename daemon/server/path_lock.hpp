// Sole ownership of a path among daemons, by a lock file beside it.
#pragma once

#include <string>

#include "proto/system/handles.hpp"

namespace gb {

class PathLock {
 public:
  // Creates the directory if need be. Throws if another daemon has the path; `flag` is how to choose another.
  PathLock(const std::string& path, const std::string& flag);
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

 private:
  std::string name_;
  Fd file_;
};

[[noreturn]] void throw_cannot_use(const std::string& path, const std::string& flag);
[[noreturn]] void throw_taken(const std::string& path);

}  // namespace gb
