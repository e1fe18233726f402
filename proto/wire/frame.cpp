#include "proto/wire/frame.hpp"

#include <algorithm>
#include <cstring>

#include "proto/model/error.hpp"

namespace gb {

void seal_frame(std::string& frame) {
  const std::size_t length = frame.size() - frame_header_bytes;
  for (std::size_t i = 0; i < frame_header_bytes; ++i) frame[i] = static_cast<char>(length >> (8 * i));
}

std::span<char> FrameDecoder::space() {
  constexpr std::size_t first_bytes = 1024;
  if (begin_ != 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  if (end_ == buffer_.size()) buffer_.resize(std::max(first_bytes, 2 * end_));
  return std::span(buffer_).subspan(end_);
}

std::optional<std::string_view> FrameDecoder::next() {
  if (end_ - begin_ < frame_header_bytes) return std::nullopt;
  std::size_t length = 0;
  for (std::size_t i = 0; i < frame_header_bytes; ++i) {
    length |= std::size_t{static_cast<unsigned char>(buffer_[begin_ + i])} << (8 * i);
  }
  if (length > max_frame_bytes_) {
    throw Error(Cause::invalid, "a frame of " + std::to_string(length) + " bytes is over the limit of " +
                                    std::to_string(max_frame_bytes_));
  }
  if (end_ - begin_ - frame_header_bytes < length) return std::nullopt;
  const std::string_view payload(buffer_.data() + begin_ + frame_header_bytes, length);
  begin_ += frame_header_bytes + length;
  return payload;
}

}  // namespace gb
