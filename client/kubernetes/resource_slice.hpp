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
  bool needs_placeholders = false;
};

// Before the scheduler of Kubernetes 1.34 gives a request its Nth device, it also wants room on the Nth
// device of the slice, whichever that is and whether or not there is one. A full first card would thus block
// all the others. So for that release a slice begins with placeholders that have room for anything, and that
// the device class does not select. `version` is the API server's answer at /version.
bool needs_placeholders(std::string_view version);

std::string slice_name(const std::string& node);
// The node's one slice, as JSON. The node owns it, so that it is deleted with the node.
std::string resource_slice(const Node& node, const std::string& devices, std::int64_t generation);

}  // namespace gb::kubernetes
