// The real ledger and the real journal, for the life of one daemon, with the model's numbers for names.
#pragma once

#include "daemon/journal/journal.hpp"
#include "daemon/ledger/ledger.hpp"
#include "tests/simulation/model.hpp"

namespace gb::sim {

// The bytes of each holding, or 0.
using Image = std::array<Bytes, slot_count>;

Image read_journal(const std::string& path);

class Subject {
 public:
  // Starts with the members and limits that the model has, and none of its holdings.
  Subject(const Model& model, std::string journal_path);

  // These bring it up to date with the model.
  void open(Id id);
  void publish_unmanaged(DeviceIndex device);
  // As in the daemon, groups that have gone must last until the waiters have been reviewed.
  [[nodiscard]] std::vector<PartyRef> adopt_limits();

  [[nodiscard]] Ask ask(const Request& request) const;
  void write_down(Slot slot);
  void drop(Slot slot);
  // With a disk that is full once the file has grown by `room_bytes`, which may be less than nothing.
  bool commit(std::optional<std::int64_t> room_bytes = {});

  bool must_settle = false;
  Ledger ledger;
  std::array<PartyRef, id_count> parties;
  std::array<Charge, slot_count> charges;

 private:
  void apply_limits(Id id);

  const Model* model_;
  std::string path_;
  Journal journal_;
  journal::Record record_;
  std::array<Journal::Entry, slot_count> entries_;
};

}  // namespace gb::sim
