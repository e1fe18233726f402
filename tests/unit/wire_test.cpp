#include <unistd.h>

#include "proto/system/handles.hpp"
#include "proto/wire/frame.hpp"
#include "tests/unit/throws.hpp"

namespace gb::test {
namespace {

std::string framed(const std::string& payload) {
  std::string frame = std::string(frame_header_bytes, '\0') + payload;
  seal_frame(frame);
  return frame;
}

std::vector<std::string> decode_in_pieces(std::string_view stream, std::size_t piece) {
  FrameDecoder decoder(3000);
  std::vector<std::string> frames;
  while (!stream.empty()) {
    const std::span<char> space = decoder.space();
    const std::size_t count = stream.copy(space.data(), std::min(piece, space.size()));
    stream.remove_prefix(count);
    decoder.commit(count);
    while (const auto frame = decoder.next()) frames.emplace_back(*frame);
  }
  return frames;
}

TEST(Frames, ComeOutTheSameHoweverTheyAreSplitOrMerged) {
  const std::string largest(3000, 'x');
  for (const std::size_t piece : {1, 2, 3, 5, 1000, 10'000}) {
    EXPECT_THAT(decode_in_pieces(framed("a") + framed("") + framed(largest) + framed("bc"), piece),
                testing::ElementsAre("a", "", largest, "bc"));
  }
}

TEST(Frames, OverTheLimitAreRejectedAtTheirHeader) {
  EXPECT_THAT([] { decode_in_pieces(framed(std::string(3001, 'x')).substr(0, 4), 4); },
              throws(Cause::invalid, "3001 bytes"));
  EXPECT_THAT([] { decode_in_pieces("\xff\xff\xff\xff", 1); }, throws(Cause::invalid, "over the limit"));
}

TEST(SharedMemory, CannotBeResizedByAPeer) {
  const Fd file = make_sealed_memory("test", 8192);
  EXPECT_NE(ftruncate(file.get(), 0), 0);
  EXPECT_NE(ftruncate(file.get(), 16384), 0);
}

}  // namespace
}  // namespace gb::test
