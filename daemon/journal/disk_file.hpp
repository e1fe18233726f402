// The journal's file. There is no fsync: nothing that it records outlives the kernel, except the last job id.
#pragma once

#include "daemon/journal/journal.hpp"
#include "daemon/supervisor/path_lock.hpp"

namespace gb {

class DiskFile final : public JournalFile {
 public:
  // Throws PathTaken if another daemon keeps its journal there.
  explicit DiskFile(std::string path) : lock_(std::move(path), "--state-dir") {}

  // Empty if there is no file. Throws Cause::bad_config if there is one that cannot be believed.
  [[nodiscard]] journal::Contents read() const;
  void append(std::string_view bytes) override;
  void replace(std::string_view bytes) override;

  // Whether somebody else has deleted, replaced or truncated what was written. Throws as the constructor
  // does.
  [[nodiscard]] bool was_tampered_with();
  [[nodiscard]] const std::string& path() const { return lock_.path(); }

 private:
  PathLock lock_;
  Fd file_;
  std::size_t size_ = 0;
};

}  // namespace gb
