// The listening socket. Its path is locked, so that two daemons which start together cannot both take the
// same socket for stale.
#pragma once

#include "daemon/supervisor/path_lock.hpp"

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
  // If the socket's file has been deleted, returns a new socket in its place. Throws PathTaken if another
  // daemon has taken the path meanwhile.
  Fd renew();
  void unlink();
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  Fd bind();

  std::string path_;
  Fd inherited_;
  PathLock lock_;
  struct stat file_{.st_mode = 0666, .st_gid = static_cast<gid_t>(-1)};  // the socket's, as last seen
  bool is_ours_ = false;                                                 // to delete
};

}  // namespace gb
