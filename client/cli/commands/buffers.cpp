// The commands on a buffer that exists already: put, get, sum and free.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/commands/commands.hpp"
#include "client/cli/render/output_file.hpp"
#include "client/cli/render/terminal.hpp"
#include "client/session/transfer.hpp"
#include "proto/model/text.hpp"

namespace gb::cli {
namespace {

// Copies a pipe into memory to learn its length, since input that is too large must leave the buffer
// untouched.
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

// 0 if it is not known, as for a pipe or a file in /proc.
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

int get(const std::string& socket, const std::string& name, const std::string& file) {
  ClientSession session(socket, message::Role::holder);
  const message::Claim buffer = session.call(message::Open{.name = name});
  OutputFile output(file);
  ProgressBar progress(buffer.size);
  download(session, buffer, 0, buffer.size, [&](std::span<std::byte> piece) {
    output.write(piece);
    progress.advance(piece.size());
  });
  output.commit();
  return 0;
}

int sum(const std::string& socket, const std::string& name) {
  ClientSession session(socket, message::Role::holder);
  const message::Claim buffer = session.call(message::Open{.name = name});
  fmt::print("{:08x}\n", session.call(message::Checksum{buffer.handle}).value);
  return 0;
}

int free(const std::string& socket, const std::string& name) {
  const std::uint64_t pid = ClientSession(socket, message::Role::holder).remove(name);
  if (pid != 0)
    say(fmt::format("the name is free, but the memory stays charged while it is in use, as it is by pid {}",
                    pid));
  return 0;
}

}  // namespace gb::cli
