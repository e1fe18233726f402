#include "client/kubernetes/claim.hpp"

#include <nlohmann/json.hpp>

#include "client/kubernetes/names.hpp"
#include "client/kubernetes/quantity.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::kubernetes {
namespace {

using nlohmann::json;

// Null if there is nothing at that JSON pointer.
const json& field(const json& object, const char* pointer) {
  static const json nothing;
  const json::json_pointer path(pointer);
  return object.contains(path) ? object.at(path) : nothing;
}

Bytes consumed_bytes(const json& result) {
  if (field(result, "/adminAccess") == true) return 0;
  const json& memory = field(result, "/consumedCapacity/memory");
  if (memory.is_null()) {
    throw Error(Cause::unsupported,
                "its allocation does not say how much memory it got; turn on the feature gate "
                "DRAConsumableCapacity in the API server and the scheduler");
  }
  const Bytes bytes = parse_quantity(memory.get<std::string>());
  if (bytes == 0) throw Error(Cause::invalid, "it was allocated no memory");
  return bytes;
}

Share parse_share(const json& result, const std::string& node) {
  if (const std::string pool = result.at("pool"); pool != node)
    throw Error(Cause::invalid, "its device is on node " + quote(pool) + ", and this is " + quote(node));
  // One of several alternatives is called REQUEST/ALTERNATIVE, and containers know only the first part.
  const std::string request = result.at("request");
  return {.request = request.substr(0, request.find('/')),
          .device = result.at("device"),
          .id = result.value("shareID", ""),
          .bytes = consumed_bytes(result)};
}

void apply_parameters(const json& parameters, Claim& claim) {
  if (!parameters.is_object()) throw Error(Cause::invalid, "its parameters must be a map");
  for (const auto& [key, value] : parameters.items()) {
    if (key == "apiVersion" || key == "kind") continue;  // customary in any driver's parameters
    if (key != "parkable")
      throw Error(Cause::invalid, "there is no parameter " + quote(key) + "; the only one is 'parkable'");
    if (!value.is_boolean())
      throw Error(Cause::invalid, "the parameter 'parkable' must be true or false, without quotes");
    claim.parkable = value;
  }
}

}  // namespace

void check_claim_id(const ClaimId& id) {
  constexpr std::size_t max_name_bytes = 253;
  constexpr std::size_t max_uid_bytes = 64;
  const auto check = [](const char* what, const std::string& name, std::size_t max_bytes) {
    if (name.empty() || name.size() > max_bytes || name.starts_with('.') ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos)
      throw Error(Cause::invalid, quote(name) + " cannot be a claim's " + what);
  };
  check("namespace", id.claim_namespace, max_name_bytes);
  check("name", id.name, max_name_bytes);
  check("UID", id.uid, max_uid_bytes);
}

Claim parse_claim(std::string_view text, const std::string& uid, const std::string& node) try {
  const json object = json::parse(text);
  if (field(object, "/metadata/uid") != uid)
    throw Error(Cause::not_found, "it was deleted, and another claim has its name now");

  Claim claim;
  for (const json& result : field(object, "/status/allocation/devices/results")) {
    if (result.at("driver") == driver_name) claim.shares.push_back(parse_share(result, node));
  }
  if (claim.shares.empty()) throw Error(Cause::invalid, "it has not been allocated a device of gpubudget");
  // The device class's entries come first, so the claim's own override them.
  for (const json& entry : field(object, "/status/allocation/devices/config")) {
    if (field(entry, "/opaque/driver") == driver_name)
      apply_parameters(field(entry, "/opaque/parameters"), claim);
  }
  for (const json& consumer : field(object, "/status/reservedFor")) {
    if (claim.pod.empty() && field(consumer, "/resource") == "pods") claim.pod = consumer.at("name");
  }
  return claim;
} catch (const json::exception& error) {
  throw Error(Cause::invalid, "the API server's answer is not a ResourceClaim: " + printable(error.what()));
}

}  // namespace gb::kubernetes
