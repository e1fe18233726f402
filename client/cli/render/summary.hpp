// A job's summary, for a person.
#pragma once

#include "proto/wire/gpubudget.pb.h"

namespace gb::cli {

// No final line end.
std::string to_text(const pb::Summary& summary);

}  // namespace gb::cli
