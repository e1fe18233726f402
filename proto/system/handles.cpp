#include "proto/system/handles.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "proto/model/error.hpp"

namespace gb {

Fd::~Fd() {
  if (number_ >= 0) ::close(number_);
}

std::optional<std::string> read_file(const std::string& path, std::size_t max_bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 4096> piece{};
  while (text.size() <= max_bytes) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()));
    if (count < 0) return std::nullopt;
    if (count == 0) return text;
    text.append(piece.data(), count);
  }
  errno = EFBIG;
  return std::nullopt;
}

std::size_t read_fully(int file, std::span<std::byte> to, const std::string& what) {
  std::size_t done = 0;
  while (done < to.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file, to.data() + done, to.size() - done));
    if (count < 0) throw_errno("cannot read " + what);
    if (count == 0) break;
    done += count;
  }
  return done;
}

void write_fully(int file, std::span<const std::byte> from, const std::string& what) {
  while (!from.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file, from.data(), from.size()));
    if (count < 0) throw_errno("cannot write " + what);
    from = from.subspan(count);
  }
}

Fd make_sealed_memory(const char* name, std::size_t size) {
  Fd file(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_errno("cannot create shared memory");
  }
  return file;
}

Mapping::Mapping(std::size_t size, int flags, int file, int advice) : Mapping() {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file, 0);
  if (address == MAP_FAILED) throw_errno("cannot map memory");
  bytes_ = {static_cast<std::byte*>(address), size};
  if (madvise(address, size, advice) != 0) throw_errno("cannot keep memory from forked children");
}

Mapping Mapping::shared(const Fd& file, std::size_t size) {
  return {size, MAP_SHARED, file.get(), MADV_DONTFORK};
}

Mapping Mapping::wiped_on_fork(std::size_t size) {
  return {size, MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_WIPEONFORK};
}

Mapping Mapping::in_huge_pages(std::size_t size) {
  Mapping mapping(size, MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_DONTFORK);
  madvise(mapping.bytes_.data(), size, MADV_HUGEPAGE);
  return mapping;
}

Mapping Mapping::exchange(Mapping other) {
  const std::size_t size = bytes_.size();
  void* alias = mremap(bytes_.data(), 0, size, MREMAP_MAYMOVE);  // a length of 0 maps the same pages again
  if (alias == MAP_FAILED) throw_errno("cannot map memory");
  Mapping old;
  old.bytes_ = {static_cast<std::byte*>(alias), size};
  if (mremap(other.bytes_.data(), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.data()) == MAP_FAILED)
    throw_errno("cannot map memory");
  other.bytes_ = {};
  return old;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace gb
