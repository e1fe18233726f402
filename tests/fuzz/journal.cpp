// The journal, from its bytes to the accounts. A file is either refused or recovered; the report on it can be
// read; and the next daemon again finds as much as this one did.
#include <unistd.h>

#include "daemon/monitor/process.hpp"
#include "tests/fuzz/daemon.hpp"
#include "tests/fuzz/inputs.pb.h"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

std::string bytes_of(const JournalFile& file) {
  journal::Batch first;
  const auto add = [&](const journal::Record& record) {
    journal::Batch::Change& change = *first.add_changes();
    change.set_key(first.changes_size());
    change.set_record(record.SerializeAsString());
  };
  journal::Record here;
  here.mutable_machine()->set_boot_id(boot_id());
  for (const DeviceInfo& info : two_devices()) {
    journal::Device& device = *here.mutable_machine()->add_devices();
    device.set_index(info.index);
    device.set_name(info.name);
  }
  add(here);
  for (const journal::Record& record : file.records()) add(record);

  std::string bytes(journal::first_line);
  for (const journal::Batch& batch : {first, file.batch()}) {
    std::string framed = std::string(journal::header_bytes, '\0') + batch.SerializeAsString();
    journal::seal_batch(framed);
    bytes += framed;
  }
  bytes += file.tail();
  bytes.resize(saturating_sub(bytes.size(), file.cut_bytes()));
  return bytes;
}

// The only process that is sure to be alive, and the only one that is ours to look at.
void make_pids_ours(journal::Records& records) {
  for (auto& [key, record] : records) {
    if (record.session().pid() != 0) record.mutable_session()->set_pid(getpid());
  }
}

std::vector<Bytes> recover_and_report(journal::Contents& contents) {
  Daemon daemon(generous_policy(), contents);
  pb::Snapshot snapshot;
  daemon.api.report(snapshot);
  require(pb::Snapshot().ParseFromString(snapshot.SerializeAsString()), "the report can be read");
  std::vector<Bytes> figures;
  for (const pb::Snapshot::Device& device : snapshot.devices())
    figures.insert(figures.end(), {device.used_bytes(), device.reserved_bytes()});
  contents = daemon.stop();
  return figures;
}

}  // namespace

void fuzz_journal(std::string_view input) {
  JournalFile file;
  if (!parse_text(input, file)) return;
  journal::Contents contents;
  try {
    contents = journal::replay(bytes_of(file));
  } catch (const Error& error) {
    return require(error.cause() == Cause::invalid, "a bad file is refused as such");
  }
  make_pids_ours(contents.records);
  const std::vector<Bytes> first = recover_and_report(contents);
  require(recover_and_report(contents) == first, "a second restart changes nothing");
}

}  // namespace gb::fuzz
