// Between the model's types and the generated messages. Clients do the same without libprotobuf, in
// client/session/messages.hpp.
#pragma once

#include "proto/model/refusal.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

void encode(const DeviceInfo& device, pb::Device& out);
void encode(const Share& share, pb::Share& out);
void encode(const Refusal& refusal, pb::Refusal& out);

inline Size decode(const pb::Size& size) {
  return {size.bytes(), size.millionths()};
}

}  // namespace gb
