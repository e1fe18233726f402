#include "client/cli/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb::cli {

OutputFile::OutputFile(const std::string& path) : what_(path == "-" ? "standard output" : quote(path)) {
  struct stat old{};
  const bool exists = lstat(path.c_str(), &old) == 0;
  // Replacing must not cut a link or change an owner.
  const bool is_plain =
      S_ISREG(old.st_mode) && old.st_nlink == 1 && old.st_uid == geteuid() && access(path.c_str(), W_OK) == 0;
  if (path == "-") {
    file_ = Fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (!path.empty() && (!exists || is_plain)) {
    file_ = Fd(
        open(std::filesystem::absolute(path).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (file_) target_ = path;
    if (file_ && exists) fchmod(file_.get(), old.st_mode & ALLPERMS);
  }
  if (!file_ && path != "-") file_ = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_) throw_errno("cannot write " + what_);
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
