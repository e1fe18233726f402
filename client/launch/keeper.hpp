// Starts a job's command under a keeper: a small process that adopts every orphan in the tree, and keeps
// the job open until the last of them has ended. So `run` can end with its command, or be killed, while
// daemonized descendants keep their limit and their reservation.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "client/launch/job.hpp"

namespace gb::launch {

// Carries another signal's number to the keeper, which alone knows that the command's pid is still its own.
// The number is negated if a terminal sent it to our whole process group.
inline int relay_signal() {
  return SIGRTMIN;
}

struct Keeper {
  pid_t pid = -1;
  Fd signals;  // a signalfd, at which this process's signals arrive from now on
  Fd report;   // the command's Ending arrives here
};

Keeper start_keeper(const Job& job, const std::string& socket);

}  // namespace gb::launch
