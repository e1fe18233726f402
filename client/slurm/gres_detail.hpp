// Reads what Slurm has given a job on one node, from the text that `scontrol --details show job` prints after
// "GRES=". The controller writes that text, so unlike a job's environment it is out of the user's hands.
//
//   gpu:a100:2(IDX:0,3)          whole cards
//   shard:1024(IDX:1)            shards of one card, in Slurm 22.05
//   shard:1024(0/80,1024/4096)   shards taken and shards in all, for each of the node's cards, in 24.11
#pragma once

#include <cstddef>
#include <map>
#include <string_view>

#include "proto/model/quantity.hpp"

namespace gb::slurm {

constexpr Bytes whole_card = unlimited;

// Bytes or `whole_card`, by Slurm's index of the card. A shard is one byte.
using CardShares = std::map<std::size_t, Bytes>;

// Resources other than `gpu` and `shard` are left out. Throws Cause::invalid.
CardShares parse_gres_detail(std::string_view text);

// From the node's own list, such as "gpu:a100:2(S:0),gpu:t4:1,shard:1024M".
std::size_t count_gpus(std::string_view node_gres);

}  // namespace gb::slurm
