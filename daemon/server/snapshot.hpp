// Everything that a report shows, at one instant.
#pragma once

#include "daemon/server/service.hpp"

namespace gb {

void take_snapshot(Service& service, pb::Snapshot& out);

}  // namespace gb
