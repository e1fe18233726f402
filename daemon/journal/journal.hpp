// A map of records that outlives the daemon. An entry lives inside the thing that it describes, as a charge
// does. Changes gather until a commit, which is one write; there is no fsync, since nothing that is recorded
// here outlives the kernel either.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "daemon/journal/format.hpp"
#include "proto/system/handles.hpp"

namespace gb {

class Journal {
 public:
  // Destroying it erases the record.
  class Entry {
   public:
    Entry() = default;
    Entry(Entry&& other) noexcept : journal_(std::exchange(other.journal_, nullptr)), key_(other.key_) {}
    Entry& operator=(Entry other) noexcept {
      std::swap(journal_, other.journal_);
      std::swap(key_, other.key_);
      return *this;
    }
    ~Entry();

    explicit operator bool() const { return journal_ != nullptr; }
    [[nodiscard]] journal::Key key() const { return key_; }

   private:
    friend Journal;
    Journal* journal_ = nullptr;
    journal::Key key_ = 0;
  };

  // The file is at most this much larger than twice its records.
  static constexpr std::size_t slack_bytes = std::size_t{1} << 20U;

  // Empty if there is no such file. Throws Cause::bad_config if there is one that cannot be believed.
  static journal::Records read(const std::string& path);

  // `wake` says that there is something to commit. It may be called from any destructor, so it must only
  // take note.
  explicit Journal(std::function<void()> wake = [] {}) : wake_(std::move(wake)) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() = default;

  // Nothing is written before this, and the next commit replaces whatever is there.
  void open(std::string path);
  // Nothing is written after this, so that the daemon's own ending erases nothing. An empty journal is
  // removed.
  void close();

  void put(Entry& entry, const journal::Record& record);
  // False if it failed. The file is then as the last commit left it, and the next one starts a new file.
  bool try_commit();
  // A grant stands only once it is committed. Otherwise this has it undone, and throws the fault.
  void commit_or(const std::function<void()>& undo);

  [[nodiscard]] const std::optional<std::string>& fault() const { return fault_; }
  [[nodiscard]] std::size_t size() const { return records_.size(); }

 private:
  void note(journal::Key key, const std::string* record);
  void append();
  void rewrite();

  std::function<void()> wake_;
  std::string path_;
  Fd file_;  // none if it must be rewritten
  std::unordered_map<journal::Key, std::string> records_;
  journal::Key next_key_ = 1;
  journal::Batch pending_;
  std::string encoded_;
  std::size_t file_bytes_ = 0;
  std::size_t record_bytes_ = 0;
  std::optional<std::string> fault_;
};

}  // namespace gb
