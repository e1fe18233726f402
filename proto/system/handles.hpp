// Descriptors and mappings, with owners.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace gb {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd();

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

// Nothing, with errno set, if it cannot be read or is larger than `max_bytes`.
std::optional<std::string> read_file(const std::string& path, std::size_t max_bytes);

// Less than all of `to` only at the end of the file. Both throw, naming `what`.
std::size_t read_fully(int file, std::span<std::byte> to, const std::string& what);
void write_fully(int file, std::span<const std::byte> from, const std::string& what);

// Shared memory whose size nobody can change, so that no peer can make a mapping of it fault.
Fd make_sealed_memory(const char* name, std::size_t size);

class Mapping {
 public:
  Mapping() = default;
  // Readable and writable. A forked child does not inherit it.
  static Mapping shared(const Fd& file, std::size_t size);
  // Zeros, and zeros again in a forked child: a way to notice a fork that needs no handler.
  static Mapping wiped_on_fork(std::size_t size);
  // Private zeros, in huge pages where the kernel has them: faults would otherwise outweigh a copy.
  static Mapping in_huge_pages(std::size_t size);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  // Puts another shared mapping of the same size at this address, in one step for every thread, and returns
  // what was here at a new one.
  Mapping exchange(Mapping other);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  template <class T>
  [[nodiscard]] T& as() const {
    return *reinterpret_cast<T*>(bytes_.data());
  }

 private:
  Mapping(std::size_t size, int flags, int file, int advice);

  std::span<std::byte> bytes_;
};

}  // namespace gb
