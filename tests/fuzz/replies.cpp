// The client's side of the wire. A stream gives the same frames however it arrives; and the client's codec
// reads whatever libprotobuf writes, and writes back what it read.
#include "client/session/codec.hpp"
#include "client/session/messages.hpp"
#include "proto/wire/frame.hpp"
#include "proto/wire/gpubudget.pb.h"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

// The last is empty if the decoder gave up.
std::vector<std::optional<std::string>> frames_of(std::string_view stream, std::size_t piece_bytes) {
  constexpr std::size_t max_frame_bytes = 2000;
  std::vector<std::optional<std::string>> frames;
  FrameDecoder decoder(max_frame_bytes);
  try {
    while (!stream.empty()) {
      const std::span<char> space = decoder.space();
      require(space.size() <= 2 * (max_frame_bytes + frame_header_bytes), "the decoder's buffer is bounded");
      const std::size_t count = stream.copy(space.data(), std::min(space.size(), piece_bytes));
      stream.remove_prefix(count);
      decoder.commit(count);
      while (const auto frame = decoder.next()) frames.emplace_back(*frame);
    }
  } catch (const Error&) {
    frames.emplace_back();
  }
  return frames;
}

template <class Answer>
void copy_as(protozero::pbf_reader& from, protozero::pbf_writer& to) {
  const std::uint32_t tag = from.tag();
  Answer answer{};
  codec::get(from, answer);
  if constexpr (std::is_same_v<Answer, Refusal>)
    require(!describe(answer).empty(), "any refusal can be told");
  codec::put(to, tag, answer);
}

// Through the client's types and back. Nothing if the codec finds it malformed.
std::optional<std::string> recode(const std::string& reply) try {
  std::string copy;
  protozero::pbf_writer to(copy);
  for (protozero::pbf_reader from(reply); from.next();) {
    const auto copy_if_tagged = [&]<class... Answers>() {
      return ((from.tag() == Answers::tag && (copy_as<Answers>(from, to), true)) || ...);
    };
    if (from.tag() == message::refusal_tag) {
      copy_as<Refusal>(from, to);
    } else if (!copy_if_tagged
                    .operator()<message::Failure, message::Queued, message::Done, message::Welcome,
                                message::Number, message::Claim, message::JobOpened, message::Resumed>()) {
      from.skip();
    }
  }
  return copy;
} catch (const Error&) {
  return std::nullopt;
} catch (const protozero::exception&) {
  return std::nullopt;
}

// As libprotobuf would write it. Nothing if that finds it malformed.
std::optional<std::string> canonical(const std::string& bytes) {
  pb::Reply reply;
  if (!reply.ParseFromString(bytes)) return std::nullopt;
  reply.DiscardUnknownFields();
  return reply.SerializeAsString();
}

void check_reply(const std::string& bytes) {
  if (const auto once = recode(bytes)) {
    // An explicit 0 is left out, and is then read as the member's default, which for an error's cause is not
    // 0.
    const auto twice = recode(*once);
    require(twice && recode(*twice) == twice, "the codec reads what it writes");
  }
  const std::optional<std::string> written = canonical(bytes);
  if (!written) return;
  const std::optional<std::string> read = recode(*written);
  const std::optional<std::string> returned = read ? canonical(*read) : std::nullopt;
  require(returned && recode(*returned) == read, "the codec and libprotobuf understand each other");
}

}  // namespace

void fuzz_replies(std::string_view input) {
  require(frames_of(input, input.size()) == frames_of(input, 1 + input.size() % 7),
          "frames do not depend on reads");
  check_reply(std::string(input));
}

}  // namespace gb::fuzz
