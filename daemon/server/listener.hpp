// The listening socket. Its path is locked, so that two daemons which start together cannot both take the
// same socket for stale.
#pragma once

#include "daemon/server/path_lock.hpp"

namespace gb {

class Listener {
 public:
  // Throws if another daemon has the path. An inherited socket brings its own, and is left in place.
  Listener(const std::string& path, Fd inherited);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // The socket appears only once it accepts connections.
  Fd listen();
  void unlink();
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  Fd inherited_;
  PathLock lock_;
  bool bound_ = false;
};

}  // namespace gb
