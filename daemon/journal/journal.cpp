#include "daemon/journal/journal.hpp"

#include "proto/model/error.hpp"

namespace gb {
namespace {

constexpr std::size_t framing_bytes = journal::header_bytes + 12;  // about, for each record of a compaction

}  // namespace

void Journal::Eraser::operator()(Journal* journal) const {
  journal->record_bytes_ -= record->second.size() + framing_bytes;
  journal->note(record->first, nullptr);
  journal->records_.erase(record);
}

void Journal::write_to(JournalFile* file, std::size_t slack_bytes) {
  file_ = file;
  slack_bytes_ = slack_bytes;
  can_append_ = false;
}

void Journal::put(Entry& entry, const journal::Record& record) {
  if (!entry) {
    entry.journal_ = {this, Eraser{records_.emplace_hint(records_.end(), next_key_++, "")}};
    record_bytes_ += framing_bytes;
  }
  auto& [key, encoded] = *entry.journal_.get_deleter().record;
  record_bytes_ -= encoded.size();
  record.SerializeToString(&encoded);
  record_bytes_ += encoded.size();
  note(key, &encoded);
}

void Journal::note(journal::Key key, const std::string* record) {
  if (!can_append_) return;
  if (pending_.empty()) wake_();
  journal::add_change(pending_, key, record);
}

bool Journal::try_commit() {
  if (file_ == nullptr || (can_append_ && pending_.empty())) return true;
  try {
    if (can_append_ && file_bytes_ <= 2 * record_bytes_ + slack_bytes_) {
      journal::seal_batch(pending_);
      file_->append(pending_);
      file_bytes_ += pending_.size();
    } else {
      compact();
    }
    fault_.reset();
  } catch (const Error& error) {
    fault_ = error.what();
  }
  pending_.clear();
  return can_append_ = !fault_;
}

// Each record is a batch of its own, so that a file which is cut short later loses no more than was cut off.
void Journal::compact() {
  std::string contents(journal::first_line);
  for (const auto& [key, record] : records_) {
    pending_.clear();
    journal::add_change(pending_, key, &record);
    journal::seal_batch(pending_, key != records_.rbegin()->first);
    contents += pending_;
  }
  file_->replace(contents);
  file_bytes_ = contents.size();
}

}  // namespace gb
