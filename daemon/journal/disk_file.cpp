#include "daemon/journal/disk_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "proto/model/text.hpp"

namespace gb {

journal::Contents DiskFile::read() const {
  try {
    struct stat status{};
    const bool exists = lstat(path().c_str(), &status) == 0;
    if (!exists && errno == ENOENT) return {};
    // Whoever can write it can put anything on the books.
    if (exists && (!S_ISREG(status.st_mode) || status.st_uid != geteuid()))
      throw Error(Cause::invalid, "it is not a plain file of this user's");
    const std::optional<std::string> file = read_file(path(), journal::max_file_bytes);
    if (!file) throw Error(Cause::invalid, errno_text(errno));
    return journal::replay(*file);
  } catch (const Error& error) {
    throw Error(Cause::bad_config,
                "cannot read the journal " + quote(path()) + ": " + error.what() +
                    ". Without it, memory could be granted twice; to start all the same, remove it");
  }
}

void DiskFile::append(std::string_view bytes) {
  Fd file = std::move(file_);  // closed if this fails
  write_fully(file.get(), std::as_bytes(std::span(bytes)), "the journal");
  file_ = std::move(file);
  size_ += bytes.size();
}

void DiskFile::replace(std::string_view bytes) {
  file_ = {};  // first, in case descriptors have run out
  lock_.renew();
  const std::string draft = path() + "~";
  unlink(draft.c_str());
  // Private, since it has the jobs' tokens.
  file_ = Fd(open(draft.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file_) throw_errno("cannot write the journal");
  try {
    size_ = 0;
    append(bytes);
    if (rename(draft.c_str(), path().c_str()) != 0) throw_errno("cannot write the journal");
  } catch (const Error&) {
    file_ = {};
    unlink(draft.c_str());
    throw;
  }
}

bool DiskFile::was_tampered_with() {
  lock_.renew();
  struct stat ours{};
  return fstat(file_.get(), &ours) == 0 &&
         (!names_file(path(), ours) || std::cmp_not_equal(ours.st_size, size_));
}

}  // namespace gb
