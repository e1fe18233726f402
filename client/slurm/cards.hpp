// The daemon's devices as Slurm knows them.
//
// Slurm knows a card only by its device file. With AutoDetect=off it numbers a node's cards in the order of
// those files' names, which need not be the daemon's order or CUDA's. `gpubudget-gres` and the plugin both
// take their list from slurm_cards(), so a card's place in it is the index that Slurm reports.
#pragma once

#include "client/session/messages.hpp"
#include "client/slurm/gres_detail.hpp"

namespace gb::slurm {

struct Card {
  DeviceInfo device;
  std::string file;   // as in /dev/nvidia0
  Bytes offered = 0;  // the most that may be allotted on it
};

// Every device but the CPUs, in Slurm's order. /proc and /sys are read under `root`. It throws if a device
// has no file of its own.
std::vector<Card> slurm_cards(std::span<const DeviceInfo> devices,
                              std::span<const message::Offer::Device> offer, const std::string& root = "");

// The lines of gres.conf for a node with these cards, after a comment with what slurm.conf needs.
std::string gres_conf(const std::string& node, std::span<const Card> cards);

// Slurm names a card by its place in the list, so with one missing the numbers would mean other cards.
void check_card_count(std::size_t in_slurm, std::span<const Card> cards);

// Each share is both floor and ceiling.
std::vector<Allotment> allotments_for(const CardShares& shares, std::span<const Card> cards);

// The devices that Slurm means by a task's CUDA_VISIBLE_DEVICES, in which it counts the cards that the task
// may open. Empty if the value is not a list of such numbers.
DeviceSet devices_meant_by(std::string_view visible_devices, std::span<const Card> openable);

}  // namespace gb::slurm
