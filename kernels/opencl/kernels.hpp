// The project's own kernels, built for one device. They take any length; a range begins at a multiple
// of 16. For one thread at a time.
#pragma once

#include <cstdint>

#include "kernels/opencl/context.hpp"

namespace gb::cl {

class Kernels {
 public:
  explicit Kernels(cl_device_id device);

  [[nodiscard]] const Context& context() const { return context_; }

  void fill(cl_mem memory, Bytes begin, Bytes end, std::uint8_t value) const;
  // Continues the CRC-32 `so_far`, which is 0 for no bytes, over the range.
  [[nodiscard]] std::uint32_t checksum(cl_mem memory, Bytes begin, Bytes end, std::uint32_t so_far) const;

  // The two halves of a memory test, for less than 4 GiB.
  void write_pattern(cl_mem memory, Bytes size, bool inverted) const;
  [[nodiscard]] std::uint32_t count_mismatches(cl_mem memory, Bytes size, bool inverted) const;

 private:
  // Runs a kernel whose last argument is one word that it accumulates into.
  template <class... Arguments>
  std::uint32_t reduce(const Kernel& kernel, std::size_t items, const Arguments&... arguments) const;

  Context context_;
  Program program_;
  Kernel fill_;
  Kernel checksum_;
  Kernel write_pattern_;
  Kernel count_mismatches_;
  Memory crc_steps_;
  Memory result_;
};

}  // namespace gb::cl
