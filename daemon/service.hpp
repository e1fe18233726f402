// The daemon's life: open the devices, serve until told to stop, and leave nothing behind.
#pragma once

#include "daemon/config/options.hpp"

namespace gb {

// SIGTERM, SIGINT and SIGHUP must be blocked in every thread.
void serve(const CommandLine& command_line);

}  // namespace gb
