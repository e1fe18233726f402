// Reading and printing the daemon's reports.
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

// Each field under its name in the schema, bytes as numbers, and null for what is not known. Protobuf's own
// mapping would quote 64-bit numbers and leave unset fields out.
std::string to_json(const google::protobuf::Message& message);
// On standard output. Returns the exit code of a command that has nothing more to do.
int print_json(const google::protobuf::Message& message);

// A job's summary for a person, with no final line end.
std::string to_text(const pb::Summary& summary);

}  // namespace gb::cli
