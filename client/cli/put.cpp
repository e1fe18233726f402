#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/commands.hpp"
#include "client/cli/terminal.hpp"
#include "client/session/transfer.hpp"
#include "proto/model/text.hpp"

namespace gb::cli {
namespace {

// A pipe tells its length only at its end, and by then the buffer must not have been touched.
Fd spool(const Fd& source, Bytes max_bytes, const std::string& what) {
  Fd copy(memfd_create("gpubudget-put", MFD_CLOEXEC));
  if (!copy) throw_errno("cannot make room for " + what);
  std::vector<std::byte> piece(mib);
  for (Bytes total = 0; total <= max_bytes;) {
    const std::size_t count = read_fully(source.get(), piece, what);
    write_fully(copy.get(), std::span(piece).first(count), "a copy of " + what);
    total += count;
    if (count < piece.size()) break;
  }
  lseek(copy.get(), 0, SEEK_SET);
  return copy;
}

// 0 if it is not known: the files of /proc say so too.
Bytes bytes_left(const Fd& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  return saturating_sub(status.st_size, lseek(file.get(), 0, SEEK_CUR));
}

}  // namespace

int put(const std::string& socket, const std::string& name, const std::string& file) {
  const std::string what = file == "-" ? "standard input" : quote(file);
  Fd source(file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!source) throw_errno("cannot read " + what);
  ClientSession session(socket, message::Role::holder);
  const message::Claim buffer = session.call(message::Open{.name = name});

  if (bytes_left(source) == 0) source = spool(source, buffer.size, what);
  const Bytes size = bytes_left(source);
  if (size > buffer.size) {
    throw Error(Cause::failed,
                fmt::format("{} is larger than the buffer {}, which has {} ({} bytes); nothing was written",
                            what, quote(name), format_bytes(buffer.size), buffer.size));
  }
  ProgressBar progress(size);
  upload(session, buffer, 0, size, [&](std::span<std::byte> piece) {
    if (read_fully(source.get(), piece, what) != piece.size())
      throw Error(Cause::failed, what + " shrank while it was being read");
    progress.advance(piece.size());
  });
  return 0;
}

}  // namespace gb::cli
