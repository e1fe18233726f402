#include "client/cli/render/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::cli {

namespace {

// Opened by name, a stream that is a file would be written from its start.
int stream_named(const std::string& path) {
  if (path == "-" || path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  int number = -1;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (!path.starts_with(folder)) continue;
    if (std::from_chars(&path[folder.size()], &path[path.size()], number).ptr != &path[path.size()])
      return -1;
  }
  return number;
}

// A file with no name yet. None if putting it in place would cut a link, or change who may read it.
Fd draft_for(const std::string& path) {
  struct stat old{};
  const bool exists = lstat(path.c_str(), &old) == 0;
  const bool is_plain =
      S_ISREG(old.st_mode) && old.st_nlink == 1 && old.st_uid == geteuid() && access(path.c_str(), W_OK) == 0;
  if (path.empty() || (exists && !is_plain) ||
      getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0)
    return {};
  Fd draft(
      open(std::filesystem::absolute(path).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (exists &&
      (fchown(draft.get(), old.st_uid, old.st_gid) != 0 || fchmod(draft.get(), old.st_mode & ALLPERMS) != 0))
    return {};
  return draft;
}

}  // namespace

OutputFile::OutputFile(const std::string& path) : what_(path == "-" ? "standard output" : quote(path)) {
  if (const int stream = stream_named(path); stream >= 0) {
    file_ = Fd(fcntl(stream, F_DUPFD_CLOEXEC, 0));
  } else if (file_ = draft_for(path); file_) {
    target_ = path;
  } else {
    file_ = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    has_old_contents_ = true;
  }
  if (!file_) throw_errno("cannot write " + what_);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  // Devices and pipes cannot be cut short, and need not be.
  if (std::exchange(has_old_contents_, false) && ftruncate(file_.get(), 0) != 0 && errno != EINVAL)
    throw_errno("cannot write " + what_);
  write_fully(file_.get(), bytes, what_);
}

void OutputFile::commit() {
  if (!target_.empty()) {
    const std::string unnamed = "/proc/self/fd/" + std::to_string(file_.get());
    const std::string beside =
        std::filesystem::path(target_).replace_filename(".gpubudget-" + std::to_string(getpid()));
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, beside.c_str(), AT_SYMLINK_FOLLOW) != 0)
      throw_errno("cannot write " + what_);
    if (rename(beside.c_str(), target_.c_str()) != 0) {
      const std::string cause = errno_text(errno);
      unlink(beside.c_str());
      throw Error(Cause::failed, "cannot write " + what_ + ": " + cause);
    }
  }
  if (close(file_.release()) != 0) throw_errno("cannot write " + what_);
}

}  // namespace gb::cli
