// Reading the daemon's reports.
#pragma once

#include "proto/model/error.hpp"
#include "proto/model/quantity.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb::cli {

template <class Report>
Report parse_report(const std::string& bytes) {
  Report report;
  if (!report.ParseFromString(bytes)) throw Error(Cause::failed, "the daemon's report is malformed");
  return report;
}

// What the budget would allow, and unmanaged use or the queue does not.
inline Bytes withheld_of(const pb::Snapshot::Device& device) {
  return saturating_sub(device.budget_bytes(),
                        device.used_bytes() + device.reserved_bytes() + device.available_bytes());
}

}  // namespace gb::cli
