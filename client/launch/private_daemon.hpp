// A daemon for one command, as `run --standalone` starts it. It holds one end of a socket pair, the lifeline,
// and exits when the last copy of the other end is closed. So it is never left behind, however `run` ends.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "proto/system/handles.hpp"

namespace gb::launch {

class PrivateDaemon {
 public:
  // Returns once it listens.
  explicit PrivateDaemon(const std::vector<std::string>& selectors);
  // Waits for it to exit, unless it was left running or does not answer.
  ~PrivateDaemon();

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] int lifeline() const { return lifeline_.get(); }
  void leave_running() { pid_ = -1; }

 private:
  std::string socket_;
  Fd lifeline_;
  pid_t pid_ = -1;
};

}  // namespace gb::launch
