// Everything that a report shows, at one instant.
#pragma once

#include "daemon/core/core.hpp"
#include "daemon/device/device.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

// Core::refresh() should come first.
void take_snapshot(const Core& core, const Devices& devices, pb::Snapshot& out);
// What `run --summary` prints.
void summarize_job(const AccountTree& tree, const Job& job, pb::Summary& out);

}  // namespace gb
