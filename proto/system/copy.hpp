// Large copies in host memory. One core moves a fraction of what a PCIe link does, so they use several.
#pragma once

#include <cstddef>
#include <span>

namespace gb {

// The threads last for the call, and take no signals.
void copy_in_parallel(std::span<const std::byte> from, std::byte* to);

}  // namespace gb
