// A map of records that outlives the daemon. An entry lives inside the thing that it describes, as a charge
// does, so destroying the thing erases its record. Changes gather until a commit, which appends them as one
// batch. Once the file is mostly history, it is compacted: replaced by one that has only the live records.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "daemon/journal/format.hpp"
#include "proto/model/error.hpp"

namespace gb {

// Where a journal's bytes go. Both calls throw Error.
class JournalFile {
 public:
  virtual ~JournalFile() = default;

  // After a failure, part of the bytes may be there.
  virtual void append(std::string_view bytes) = 0;
  // All or nothing.
  virtual void replace(std::string_view bytes) = 0;
};

class Journal {
  using Encoded = std::map<journal::Key, std::string>;
  struct Eraser {
    Encoded::iterator record;
    void operator()(Journal* journal) const;
  };

 public:
  class Entry {
   public:
    explicit operator bool() const { return journal_ != nullptr; }
    [[nodiscard]] journal::Key key() const { return journal_ ? journal_.get_deleter().record->first : 0; }

   private:
    friend Journal;
    std::unique_ptr<Journal, Eraser> journal_;
  };

  // The file is at most this much larger than twice its live records.
  static constexpr std::size_t usual_slack_bytes = std::size_t{1} << 20U;

  // `wake` says that there is something to commit. Any destructor may call it, so it must only take note.
  explicit Journal(std::function<void()> wake = [] {}) : wake_(std::move(wake)) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() = default;

  // The next commit replaces whatever the file holds. With no file, commits succeed and write nothing.
  void write_to(JournalFile* file, std::size_t slack_bytes = usual_slack_bytes);

  void put(Entry& entry, const journal::Record& record);
  // False if it failed. The file then reads as the last commit left it, and the next one replaces it.
  bool try_commit();
  // The same, but it throws failure().
  void commit() {
    if (!try_commit()) throw failure();
  }
  // Like try_commit(), except that while there is a fault it does not try: that would rewrite the whole file.
  void flush() {
    if (!fault_) try_commit();
  }
  [[nodiscard]] Error failure() const {
    return {Cause::failed, fault_.value_or("") + "; the daemon grants nothing until it can"};
  }
  [[nodiscard]] const std::optional<std::string>& fault() const { return fault_; }

 private:
  void note(journal::Key key, const std::string* record);
  void compact();

  std::function<void()> wake_;
  JournalFile* file_ = nullptr;
  bool can_append_ = false;
  Encoded records_;
  journal::Key next_key_ = 1;
  std::string pending_;  // a batch
  std::size_t file_bytes_ = 0;
  std::size_t record_bytes_ = 0;
  std::size_t slack_bytes_ = 0;
  std::optional<std::string> fault_;
};

}  // namespace gb
