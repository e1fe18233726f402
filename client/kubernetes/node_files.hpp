// The files that the driver puts on its node, for the container runtime to find:
//
//   /var/lib/gpubudget-kubernetes/hooks/              mounted into every container that has a claim
//   /var/lib/gpubudget-kubernetes/ld.so.preload       likewise
//   /var/lib/gpubudget-kubernetes/gpubudget-oci-hook  run for each of those containers
//   /var/lib/gpubudget-kubernetes/jobs/UID            the token of a claim's job
//   /run/cdi/gpubudget-UID.json                       the CDI spec that asks for all of the above
//
// Each is replaced by a rename, so a container that starts meanwhile gets the old file or the new.
#pragma once

#include <string>

namespace gb::kubernetes {

// The first three, from the folder that the driver is in.
void install_shared_files(const std::string& from);

// Returns the CDI id by which a container gets the claim's job.
std::string write_claim_files(const std::string& uid, const std::string& token);
void remove_claim_files(const std::string& uid);

}  // namespace gb::kubernetes
