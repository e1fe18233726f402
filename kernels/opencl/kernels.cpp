#include "kernels/opencl/kernels.hpp"

namespace gb::cl {
namespace {

constexpr std::string_view source =
#include "kernels/source.inc"
    ;

constexpr Bytes item_bytes = 16;
constexpr std::size_t crc_step_count = 1024;
// Long enough that moving a piece's remainder into place costs less than computing it.
constexpr Bytes crc_piece_bytes = 16 * kib;

std::size_t items_for(Bytes size, Bytes per_item) {
  return round_up(size, per_item) / per_item;
}

cl_uchar flip(bool inverted) {
  return inverted ? 255 : 0;
}

}  // namespace

Kernels::Kernels(cl_device_id device)
    : context_(device),
      program_(context_.build(source)),
      fill_(context_.kernel(program_, "fill")),
      checksum_(context_.kernel(program_, "checksum")),
      write_pattern_(context_.kernel(program_, "write_pattern")),
      count_mismatches_(context_.kernel(program_, "count_mismatches")),
      crc_steps_(context_.allocate(crc_step_count * sizeof(cl_uint))),
      result_(context_.allocate(sizeof(cl_uint))) {
  context_.run(context_.kernel(program_, "checksum_table"), crc_step_count, crc_steps_.get());
}

template <class... Arguments>
std::uint32_t Kernels::reduce(const Kernel& kernel, std::size_t items, const Arguments&... arguments) const {
  std::uint32_t result = 0;
  const auto bytes = std::as_writable_bytes(std::span(&result, 1));
  context_.write(result_.get(), 0, bytes);
  context_.run(kernel, items, arguments..., result_.get());
  context_.read(result_.get(), 0, bytes);
  return result;
}

void Kernels::fill(cl_mem memory, Bytes begin, Bytes end, std::uint8_t value) const {
  context_.run(fill_, items_for(end - begin, item_bytes), memory, begin, end, value);
}

std::uint32_t Kernels::checksum(cl_mem memory, Bytes begin, Bytes end, std::uint32_t so_far) const {
  if (begin == end) return so_far;
  return ~reduce(checksum_, items_for(end - begin, crc_piece_bytes), memory, begin, end, crc_piece_bytes,
                 ~so_far, crc_steps_.get());
}

void Kernels::write_pattern(cl_mem memory, Bytes size, bool inverted) const {
  context_.run(write_pattern_, items_for(size, item_bytes), memory, size, flip(inverted));
}

std::uint32_t Kernels::count_mismatches(cl_mem memory, Bytes size, bool inverted) const {
  return reduce(count_mismatches_, items_for(size, item_bytes), memory, size, flip(inverted));
}

}  // namespace gb::cl
