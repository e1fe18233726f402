#include "daemon/journal/journal.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

constexpr std::size_t change_overhead_bytes = 16;

}  // namespace

journal::Records Journal::read(const std::string& path) {
  try {
    struct stat status{};
    const bool exists = lstat(path.c_str(), &status) == 0;
    if (!exists && errno == ENOENT) return {};
    // Whoever can write it can put anything on the books.
    if (exists && (!S_ISREG(status.st_mode) || status.st_uid != geteuid()))
      throw Error(Cause::invalid, "it is not a plain file of this user's");
    const std::optional<std::string> file = read_file(path, journal::max_file_bytes);
    if (!file) throw Error(Cause::invalid, errno_text(errno));
    return journal::replay(*file);
  } catch (const Error& error) {
    throw Error(Cause::bad_config,
                "cannot read the journal " + quote(path) + ": " + error.what() +
                    ". Without it, memory could be granted twice; to start all the same, remove it");
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for lack of memory
Journal::Entry::~Entry() {
  if (journal_ == nullptr) return;
  journal_->record_bytes_ -= journal_->records_.extract(key_).mapped().size() + change_overhead_bytes;
  journal_->note(key_, nullptr);
}

void Journal::open(std::string path) {
  path_ = std::move(path);
}

void Journal::close() {
  if (!records_.empty()) {
    try_commit();
  } else if (!path_.empty()) {
    unlink(path_.c_str());
  }
  path_.clear();
  file_ = {};
}

void Journal::put(Entry& entry, const journal::Record& record) {
  if (!entry) {
    entry.journal_ = this;
    entry.key_ = next_key_++;
    record_bytes_ += change_overhead_bytes;
  }
  std::string& stored = records_[entry.key_];
  record_bytes_ -= stored.size();
  record.SerializeToString(&stored);
  record_bytes_ += stored.size();
  note(entry.key_, &stored);
}

void Journal::note(journal::Key key, const std::string* record) {
  if (!file_) return;
  journal::Batch::Change& change = *pending_.add_changes();
  change.set_key(key);
  if (record != nullptr) change.set_record(*record);
  if (pending_.changes_size() == 1) wake_();
}

bool Journal::try_commit() {
  if (path_.empty() || (file_ && pending_.changes().empty())) return true;
  try {
    if (file_ && file_bytes_ <= 2 * record_bytes_ + slack_bytes) {
      append();
    } else {
      rewrite();
    }
    fault_.reset();
  } catch (const Error& error) {
    file_ = {};
    fault_ = error.what();
  }
  pending_.Clear();
  return !fault_;
}

void Journal::commit_or(const std::function<void()>& undo) {
  if (try_commit()) return;
  undo();
  throw Error(Cause::failed, fault_.value_or("") + "; the daemon grants nothing until it can");
}

void Journal::append() {
  encoded_.clear();
  journal::append_batch(pending_, encoded_);
  write_fully(file_.get(), std::as_bytes(std::span(encoded_)), "the journal");
  file_bytes_ += encoded_.size();
}

void Journal::rewrite() {
  journal::Batch all;
  for (const auto& [key, record] : records_) {
    journal::Batch::Change& change = *all.add_changes();
    change.set_key(key);
    change.set_record(record);
  }
  std::string contents(journal::first_line);
  journal::append_batch(all, contents);

  const std::string draft = path_ + "~";
  unlink(draft.c_str());
  file_ = {};  // first, in case descriptors have run out
  file_ = Fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));  // it has jobs' tokens
  if (!file_) throw_errno("cannot write the journal");
  try {
    write_fully(file_.get(), std::as_bytes(std::span(contents)), "the journal");
    if (rename(draft.c_str(), path_.c_str()) != 0) throw_errno("cannot write the journal");
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
  file_bytes_ = contents.size();
}

}  // namespace gb
