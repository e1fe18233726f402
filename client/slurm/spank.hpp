// Slurm's interface for plugins. Its header does not give C linkage to the functions that a plugin defines.
#pragma once

#include <slurm/slurm.h>

#pragma GCC visibility push(default)
extern "C" {
#include <slurm/spank.h>
}
#pragma GCC visibility pop
