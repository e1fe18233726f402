// Turns an obstacle into the refusal that a person reads: the limit, its figures, and who holds the rest.
#pragma once

#include "daemon/ledger/demand.hpp"

namespace gb {

constexpr std::size_t max_listed_holders = 8;

// `available` is what the asker could get now. This reads every party, so it is for refusals only.
Refusal explain(const AccountTree& tree, const Demand& demand, const Obstacle& obstacle, Bytes available);

}  // namespace gb
