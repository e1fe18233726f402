// The daemon's life: open the devices, serve until told to stop, and leave nothing behind.
#pragma once

#include "daemon/config/options.hpp"

namespace gb {

// Before any thread exists. Drivers' compilers install handlers of their own, so signals are read from a
// descriptor, and stay blocked in every thread.
void block_signals();

void serve(const CommandLine& command_line);

}  // namespace gb
