// A daemon for one command. It ends when the last copy of its lifeline closes, and so cannot be left behind.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "proto/system/handles.hpp"

namespace gb::cli {

class PrivateDaemon {
 public:
  // Returns once it listens.
  explicit PrivateDaemon(const std::vector<std::string>& selectors);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  // Waits for its end, unless it was left running.
  ~PrivateDaemon();

  [[nodiscard]] const std::string& socket() const { return socket_; }
  [[nodiscard]] int lifeline() const { return lifeline_.get(); }
  void leave_running() { pid_ = -1; }

 private:
  std::string socket_;
  Fd lifeline_;
  pid_t pid_ = -1;
};

}  // namespace gb::cli
