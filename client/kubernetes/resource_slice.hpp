// The daemon's devices as Kubernetes sees them.
#pragma once

#include "client/session/messages.hpp"

namespace gb::kubernetes {

// It goes by the UUID where there is one, so that an allocation still means the same card after the daemon
// has numbered its devices differently.
std::string device_name(const DeviceInfo& device);

// The `devices` of a ResourceSlice, as JSON. Those that are drained, lost or have nothing to give are left
// out.
std::string slice_devices(std::span<const DeviceInfo> devices, const message::Offer& offer);

struct Node {
  std::string name;
  std::string uid;
};

std::string slice_name(const std::string& node);
// The node's one slice, as JSON. The node owns it, so that it is deleted with the node.
std::string resource_slice(const Node& node, const std::string& devices, std::int64_t generation);

}  // namespace gb::kubernetes
