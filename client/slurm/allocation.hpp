// Asks Slurm's controller what a job has on this node. It works only inside slurmstepd, which provides
// Slurm's library.
#pragma once

#include <string>

#include "client/slurm/gres_detail.hpp"

namespace gb::slurm {

struct Allocation {
  std::string job_name;
  CardShares shares;  // empty for a job that has no GPU here
};

Allocation load_allocation(std::uint32_t job);
// How many cards Slurm takes this node to have.
std::size_t load_gpu_count();

}  // namespace gb::slurm
