#include "client/slurm/cards.hpp"

#include <algorithm>
#include <filesystem>

#include "kernels/nvidia/libraries.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/handles.hpp"

namespace gb::slurm {
namespace {

constexpr const char* remedy = "; an admin should compare gres.conf with what gpubudget-gres prints";

std::string nvidia_file(const std::string& pci_address, const std::string& root) {
  constexpr std::string_view key = "Device Minor:";
  const std::string text =
      read_file(root + "/proc/driver/nvidia/gpus/" + pci_address + "/information", 16 * kib).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(key)) continue;
    if (const auto minor = parse_number<unsigned>(trim(line.substr(key.size()))))
      return "/dev/nvidia" + std::to_string(*minor);
  }
  return "";
}

std::string render_node(const std::string& pci_address, const std::string& root) {
  const std::string folder = root + "/sys/bus/pci/devices/" + pci_address + "/drm";
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("renderD")) return "/dev/dri/" + name;
  }
  return "";
}

std::string device_file(const DeviceInfo& device, const std::string& root) {
  const auto unusable = [&](const std::string& why) {
    return Error(Cause::unsupported, "Slurm cannot be given device " + std::to_string(device.index) + " (" +
                                         printable(device.name) + "): " + why +
                                         ". The daemon's setting `devices` can leave it out");
  };
  if (nvml::is_mig_name(device.name)) throw unusable("it is a MIG device");
  if (device.pci_address.empty()) throw unusable("its driver gives no PCI address");
  std::string file = device.vendor_id == nvidia_vendor_id ? nvidia_file(device.pci_address, root)
                                                          : render_node(device.pci_address, root);
  if (file.empty()) throw unusable("the kernel lists no device file for " + printable(device.pci_address));
  return file;
}

// Slurm compares the number that ends a name by its value, so nvidia10 comes after nvidia9.
auto file_order(const Card& card) {
  const std::string_view file = card.file;
  return std::tuple(file.substr(0, file.find_last_not_of("0123456789") + 1), file.size(), file);
}

// Slurm's M is 1024 * 1024, and an offer is a whole number of those.
std::string shard_count(Bytes bytes) {
  return std::to_string(bytes / mib) + "M";
}

}  // namespace

std::vector<Card> slurm_cards(std::span<const DeviceInfo> devices,
                              std::span<const message::Offer::Device> offer, const std::string& root) {
  std::vector<Card> cards;
  for (const DeviceInfo& device : devices) {
    if (device.type == DeviceType::cpu) continue;
    const auto offered = std::ranges::find(offer, device.index, &message::Offer::Device::index);
    cards.push_back({device, device_file(device, root), offered != offer.end() ? offered->bytes : 0});
  }
  std::ranges::sort(cards, {}, file_order);
  if (const auto twice = std::ranges::adjacent_find(cards, {}, &Card::file); twice != cards.end()) {
    throw Error(Cause::unsupported, "the daemon manages " + twice->file +
                                        " through two drivers; its setting `devices` must choose one");
  }
  return cards;
}

std::string gres_conf(const std::string& node, std::span<const Card> cards) {
  constexpr std::string_view node_characters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.[],";
  if (node.empty() || node.find_first_not_of(node_characters) != std::string::npos)
    throw Error(Cause::invalid, quote(node) + " is not a node's name, or a list such as gpu[01-16]");
  if (cards.empty()) throw Error(Cause::not_found, "the daemon manages no GPU");

  const std::string start = "NodeName=" + node + " AutoDetect=off Name=";
  std::string gpus;
  std::string shards;
  Bytes total = 0;
  for (const Card& card : cards) {
    if (card.offered == 0) {
      throw Error(Cause::failed, "the daemon has nothing to allot on " + card.file +
                                     ": it is out of service, or guarantees take its whole budget");
    }
    gpus += start + "gpu File=" + card.file + "\n";
    shards += start + "shard File=" + card.file + " Count=" + shard_count(card.offered) + "\n";
    total += card.offered;
  }
  return "# In slurm.conf: NodeName=" + node + " Gres=gpu:" + std::to_string(cards.size()) +
         ",shard:" + shard_count(total) + "\n" + gpus + shards;
}

void check_card_count(std::size_t in_slurm, std::span<const Card> cards) {
  if (in_slurm == cards.size()) return;
  throw Error(Cause::not_found, "Slurm has " + std::to_string(in_slurm) +
                                    " cards on this node, and the daemon manages " +
                                    std::to_string(cards.size()) + remedy);
}

std::vector<Allotment> allotments_for(const CardShares& shares, std::span<const Card> cards) {
  std::vector<Allotment> allotments;
  for (const auto& [index, share] : shares) {
    if (index >= cards.size()) {
      throw Error(Cause::not_found, "Slurm chose card " + std::to_string(index) +
                                        ", and the daemon manages " + std::to_string(cards.size()) +
                                        " in all" + remedy);
    }
    const Card& card = cards[index];
    const Bytes bytes = share == whole_card ? card.offered : share;
    if (share < mib) {
      throw Error(Cause::invalid, "the job asked for " + format_bytes(share) +
                                      " of GPU memory. A shard is one byte, so give a size, as in "
                                      "--gres=shard:10G");
    }
    if (bytes > card.offered) {
      throw Error(Cause::invalid, "Slurm gave the job " + format_bytes(bytes) + " of " + card.file +
                                      ", of which the daemon can allot " + format_bytes(card.offered) +
                                      remedy);
    }
    allotments.push_back({card.device.index, bytes, bytes});
  }
  return allotments;
}

DeviceSet devices_meant_by(std::string_view visible_devices, std::span<const Card> openable) {
  DeviceSet meant;
  for (const std::string_view entry : split(visible_devices, ',')) {
    const auto number = parse_number<std::size_t>(entry);
    if (!number || *number >= openable.size()) return {};
    meant.insert(openable[*number].device.index);
  }
  return meant;
}

}  // namespace gb::slurm
