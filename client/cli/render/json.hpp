// A report as JSON: each field under its name in the schema, bytes as numbers, and null for what is not
// known. (Protobuf's own mapping would quote 64-bit numbers and leave unset fields out.)
#pragma once

#include <string>

#include "proto/wire/gpubudget.pb.h"

namespace gb::cli {

std::string to_json(const google::protobuf::Message& message);

}  // namespace gb::cli
