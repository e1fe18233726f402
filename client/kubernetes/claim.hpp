// What the scheduler has written into a ResourceClaim, as far as it concerns this driver.
#pragma once

#include <string>
#include <vector>

#include "proto/model/quantity.hpp"

namespace gb::kubernetes {

// How the kubelet names a claim.
struct ClaimId {
  std::string claim_namespace;
  std::string name;
  std::string uid;
};

// One device that one request of the claim got.
struct Share {
  std::string request;
  std::string device;
  std::string id;
  Bytes bytes = 0;  // 0 with admin access, which takes none of the capacity

  bool operator==(const Share&) const = default;
};

struct Claim {
  std::string pod;  // the first that it is reserved for
  std::vector<Share> shares;
  bool parkable = false;
};

// The three parts go into a URL and into file names, so this throws Cause::invalid unless each is a name that
// Kubernetes could have made.
void check_claim_id(const ClaimId& id);

// `text` is the claim's JSON. Throws unless it has this UID, and devices of ours on this node.
Claim parse_claim(std::string_view text, const std::string& uid, const std::string& node);

}  // namespace gb::kubernetes
