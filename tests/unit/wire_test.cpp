#include <unistd.h>

#include "client/session/codec.hpp"
#include "client/session/messages.hpp"
#include "proto/system/handles.hpp"
#include "proto/wire/encode.hpp"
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

template <class Request>
std::string as_libprotobuf_reads(const Request& request) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  codec::put(writer, Request::tag, request);
  pb::Request parsed;
  EXPECT_TRUE(parsed.ParseFromString(bytes));
  return parsed.ShortDebugString();
}

template <class Answer>
Answer as_the_client_reads(const pb::Reply& reply) {
  const std::string bytes = reply.SerializeAsString();
  protozero::pbf_reader reader(bytes);
  Answer answer;
  if (reader.next()) codec::get(reader, answer);
  return answer;
}

TEST(TheClientsCodec, WritesWhatTheSchemaSays) {
  const message::Demand demand{
      .size = {unlimited, 2}, .devices = {3}, .on_each = true, .wait = 4, .progress = true};
  const std::string text =
      "{ size { bytes: 18446744073709551615 millionths: 2 } devices: 3 on_each: true wait_ms: 4 progress: "
      "true }";
  EXPECT_EQ(as_libprotobuf_reads(message::Goodbye{}), "goodbye { }");
  EXPECT_EQ(as_libprotobuf_reads(message::Reserve{.demand = demand}), "reserve " + text);
  EXPECT_EQ(as_libprotobuf_reads(message::Hello{
                .role = message::Role::holder, .job_token = "t", .session = 5, .limit = Size{}}),
            "hello { role: HOLDER job_token: \"t\" session: 5 limit { } }");
  EXPECT_EQ(as_libprotobuf_reads(
                message::Allocate{.demand = demand, .name = "n", .exist_ok = true, .share_with_gid = 0}),
            "allocate { demand " + text + " name: \"n\" exist_ok: true share_with_gid: 0 }");
  EXPECT_EQ(
      as_libprotobuf_reads(message::OpenJob{.command = "c", .reserve = demand, .wait = 6, .tally = true}),
      "open_job { command: \"c\" reserve " + text + " wait_ms: 6 tally: true }");
}

TEST(TheClientsCodec, ReadsWhatTheDaemonWritesAndSkipsWhatIsNew) {
  const Refusal refusal{Reason::deadlock,
                        Limit::group,
                        "g",
                        3,
                        "gpu",
                        true,
                        4,
                        5,
                        6,
                        {{7, "p", "u", 8, true}, {0, "q", "v", 9}},
                        10};
  pb::Reply reply;
  encode(refusal, *reply.mutable_refusal());
  pb::Refusal::GetReflection()
      ->MutableUnknownFields(reply.mutable_refusal())
      ->AddLengthDelimited(99, "from a later version");
  EXPECT_EQ(describe(as_the_client_reads<Refusal>(reply)), describe(refusal));

  const DeviceInfo device{1, "n", "p", DeviceType::cpu, "u", "a", 2, 3, 4, 5, 6};
  encode(device, *reply.mutable_welcome()->add_devices());
  const DeviceInfo read = as_the_client_reads<message::Welcome>(reply).devices.at(0);
  EXPECT_EQ(codec::fields(read), codec::fields(device));
}

TEST(SharedMemory, CannotBeResizedByAPeer) {
  const Fd file = make_sealed_memory("test", 8192);
  EXPECT_NE(ftruncate(file.get(), 0), 0);
  EXPECT_NE(ftruncate(file.get(), 16384), 0);
}

}  // namespace
}  // namespace gb::test
