// Starts a job's command under a keeper: a small process that adopts every orphan in the tree, and keeps
// the job open until the last of them has ended. So `run` can end with its command, or be killed, while
// daemonized descendants keep their limit and their reservation.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "proto/system/handles.hpp"

namespace gb::launch {

class ProcessTree {
 public:
  struct Plan {
    std::vector<std::string> command;
    std::string socket;
    std::string job_token;
    int lifeline = -1;  // a private daemon's, which the keeper holds open as long as the tree lasts
  };

  struct Ending {
    int wait_status = 0;
    bool started = false;
    bool descendants_remain = false;
  };

  // From here on, this process's signals arrive at signals().
  explicit ProcessTree(Plan plan);

  // Descriptors to poll, and what to call when each is readable.
  [[nodiscard]] int signals() const { return signals_.get(); }
  void forward_signal() const;
  [[nodiscard]] int ended() const { return report_.get(); }
  // After this, signals() has only those that ask a process to end.
  [[nodiscard]] Ending ending() const;

 private:
  pid_t keeper_ = -1;
  Fd signals_;
  Fd report_;
};

// Exits with the same code, or dies of the same signal.
int end_like(int wait_status);

}  // namespace gb::launch
