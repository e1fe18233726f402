// Sizes as Kubernetes writes them. Unlike on our command line, "4G" is 4,000,000,000 and "4m" is 0.004.
#pragma once

#include "proto/model/quantity.hpp"

namespace gb::kubernetes {

// "4Gi", "1500M", "1.5Gi", "2e9". A fraction of a byte is rounded up. Throws Cause::invalid for any other
// text, for more than 19 digits, and for a size that is negative or above 2^63 - 1.
Bytes parse_quantity(std::string_view text);

}  // namespace gb::kubernetes
