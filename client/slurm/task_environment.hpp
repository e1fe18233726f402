// The variables that load the hooks into a task, and tie it to its job.
#pragma once

#include "client/slurm/spank.hpp"
#include "client/slurm/step.hpp"

namespace gb::slurm {

// Call it in the task's own process, which Slurm has by then confined to its cards. A task with no membership
// gets a limit of 0.
void set_task_environment(spank_t spank, const std::optional<Membership>& membership);

}  // namespace gb::slurm
