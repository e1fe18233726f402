// Finds the cgroup in which Slurm keeps all steps of a job, at a site that uses proctrack/cgroup.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace gb::slurm {

// `directories` are the cgroups of a slurmstepd, which Slurm has put at or below the job's. Empty if none is
// the job's. Under cgroup v1 several can be, and the freezer's is the one by which Slurm tracks processes.
inline std::string job_cgroup(std::span<const std::string> directories, std::uint32_t job) {
  const std::string component = "/job_" + std::to_string(job) + "/";
  std::string found;
  for (const std::string& directory : directories) {
    const std::size_t at = (directory + "/").find(component);
    if (at != std::string::npos && (found.empty() || directory.find("/freezer/") != std::string::npos))
      found = directory.substr(0, at + component.size() - 1);
  }
  return found;
}

}  // namespace gb::slurm
