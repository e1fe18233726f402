#include "client/kubernetes/resource_slice.hpp"

#include <nlohmann/json.hpp>

#include "client/kubernetes/names.hpp"
#include "proto/model/text.hpp"

namespace gb::kubernetes {
namespace {

using nlohmann::json;

// The API server rejects the whole slice for one attribute that is too long.
json text_attribute(const std::string& given) {
  constexpr std::size_t max_attribute_bytes = 64;
  const std::string text = printable(given);
  const auto continues_a_character = [](unsigned char byte) { return (byte & 0xc0U) == 0x80U; };
  std::size_t end = std::min(text.size(), max_attribute_bytes);
  while (continues_a_character(text[end])) --end;
  return {{"string", text.substr(0, end)}};
}

json slice_device(const DeviceInfo& device, Bytes bytes) {
  const std::string whole = std::to_string(bytes / mib) + "Mi";
  const json policy{{"default", whole}, {"validRange", {{"min", "1Mi"}, {"step", "1Mi"}}}};
  return {{"name", device_name(device)},
          {"allowMultipleAllocations", true},
          {"attributes",
           {{"index", {{"int", device.index}}},
            {"model", text_attribute(device.name)},
            {"type", text_attribute(name_of(device.type))},
            {"uuid", text_attribute(device.uuid)}}},
          {"capacity", {{"memory", {{"value", whole}, {"requestPolicy", policy}}}}}};
}

json with_placeholders(const json& cards) {
  constexpr int max_devices_per_claim = 32;  // in Kubernetes
  json devices = json::array();
  for (int number = 0; number < max_devices_per_claim && !cards.empty(); ++number) {
    devices.push_back({{"name", "placeholder-" + std::to_string(number)},
                       {"allowMultipleAllocations", true},
                       {"attributes", {{"type", text_attribute("placeholder")}}},
                       {"capacity", {{"memory", {{"value", "1Ei"}}}}}});
  }
  devices.insert(devices.end(), cards.begin(), cards.end());
  return devices;
}

}  // namespace

bool needs_placeholders(std::string_view version) {
  return json::parse(version).value("gitVersion", "").starts_with("v1.34.");
}

std::string device_name(const DeviceInfo& device) {
  return "gpu-" + (device.uuid.empty() ? std::to_string(device.index) : device.uuid);
}

std::string slice_devices(std::span<const DeviceInfo> devices, const message::Offer& offer) {
  constexpr Bytes min_capacity_bytes = 2 * mib;  // the API server wants room for the minimum and one step
  json listed = json::array();
  for (const message::Offer::Device& offered : offer.devices) {
    const auto device = std::ranges::find(devices, offered.index, &DeviceInfo::index);
    if (device != devices.end() && !offered.withdrawn && offered.bytes >= min_capacity_bytes)
      listed.push_back(slice_device(*device, offered.bytes));
  }
  return listed.dump();
}

std::string slice_name(const std::string& node) {
  return driver_name + ("-" + node);
}

std::string resource_slice(const Node& node, const std::string& devices, std::int64_t generation) {
  const json cards = json::parse(devices);
  const json owner{{"apiVersion", "v1"}, {"kind", "Node"}, {"name", node.name}, {"uid", node.uid}};
  return json{{"apiVersion", "resource.k8s.io/v1"},
              {"kind", "ResourceSlice"},
              {"metadata", {{"name", slice_name(node.name)}, {"ownerReferences", json::array({owner})}}},
              {"spec",
               {{"driver", driver_name},
                {"nodeName", node.name},
                {"pool", {{"name", node.name}, {"generation", generation}, {"resourceSliceCount", 1}}},
                {"devices", node.needs_placeholders ? with_placeholders(cards) : cards}}}}
      .dump();
}

}  // namespace gb::kubernetes
