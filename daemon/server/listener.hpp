// Sole ownership of the socket's path. A lock file beside it decides who has it, so that two daemons
// which start together cannot both take the same socket for stale.
#pragma once

#include <string>

#include "proto/wire/handles.hpp"

namespace gb {

class Listener {
 public:
  // Throws if another daemon has the path.
  explicit Listener(std::string path);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // The socket appears only once it accepts connections.
  Fd listen();
  void unlink();
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  Fd lock_;
  bool bound_ = false;
};

}  // namespace gb
