// Puts one step of a Slurm job into the daemon's cluster job for it, which the first step on the node opens.
//
// Each step's slurmstepd becomes a root of that job. So the job has every descendant of every step, and the
// daemon closes it when the last slurmstepd has ended, however that came about.
#pragma once

#include <optional>

#include "client/slurm/cards.hpp"

namespace gb::slurm {

struct Step {
  std::uint32_t job = 0;  // Slurm's id
  std::uint32_t uid = 0;
  bool parkable = false;
  Millis wait = 0;  // for room on the cards
};

// What the step's tasks need to know of the cluster job.
struct Membership {
  std::string token;
  std::vector<Card> cards;  // all of the node's
  std::string warning;
};

// Call it in slurmstepd. Nothing for a job that has no GPU on this node, which needs no daemon.
std::optional<Membership> join_cluster_job(const Step& step);

}  // namespace gb::slurm
