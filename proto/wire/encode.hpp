// Between the model's types and the generated messages. Clients do the same without libprotobuf, in
// client/session/messages.hpp.
#pragma once

#include "proto/model/refusal.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

void encode(const DeviceInfo& device, pb::Device& out);
void encode(const Share& share, pb::Share& out);
void encode(const Refusal& refusal, pb::Refusal& out);

// The fields with which a device begins in every report.
void encode_for_report(const DeviceInfo& info, auto& out) {
  out.set_index(info.index);
  out.set_name(info.name);
  out.set_type(name_of(info.type));
  if (!info.uuid.empty()) out.set_uuid(info.uuid);
  if (!info.pci_address.empty()) out.set_pci_address(info.pci_address);
  out.set_global_bytes(info.global_bytes);
  out.set_max_alloc_bytes(info.max_alloc_bytes);
}

inline Size decode(const pb::Size& size) {
  return {size.bytes(), size.millionths()};
}

}  // namespace gb
