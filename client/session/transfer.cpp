#include "client/session/transfer.hpp"

namespace gb {
namespace {

constexpr std::size_t slot_count = 4;
constexpr Bytes min_pinned_bytes = 4 * mib;  // below this, pinning would cost more than it saves

// The pieces of one transfer.
class Pipeline {
 public:
  Pipeline(Session& session, const message::Claim& buffer, Bytes offset, Bytes size)
      : handle_(buffer.handle), offset_(offset), size_(size) {
    if (saturating_add(offset, size) > buffer.size) {
      throw Error(Cause::invalid, std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                                      " do not fit in a buffer of " + std::to_string(buffer.size) + " bytes");
    }
    channel_ = session.borrow();
    window_ = channel_->window();
    if (size >= min_pinned_bytes) (void)*channel_->ask(message::PinWindow{handle_});
  }

  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  // If the caller gave up, what was started must still not land after it has been told so.
  ~Pipeline() {
    try {
      for (std::size_t slot = 0; slot < slot_count && !failed_; ++slot) finish(slot);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is on its way
    }
  }

  [[nodiscard]] std::size_t count() const { return round_up(size_, slot_bytes()) / slot_bytes(); }
  [[nodiscard]] std::span<std::byte> piece(std::size_t index) const {
    return window_.subspan(index % slot_count * slot_bytes(),
                           std::min(slot_bytes(), size_ - index * slot_bytes()));
  }

  void start(std::size_t index, bool write) {
    pending_.at(index % slot_count) =
        channel_->send(message::Transfer{.handle = handle_,
                                         .write = write,
                                         .offset = offset_ + index * slot_bytes(),
                                         .window_offset = index % slot_count * slot_bytes(),
                                         .size = piece(index).size()});
  }
  void finish(std::size_t index) {
    while (pending_.at(index % slot_count) != 0) {
      failed_ = true;  // until the answer proves otherwise
      (void)*channel_->receive<message::Done>();
      failed_ = false;
      std::ranges::replace(pending_, channel_->last_answered(), std::uint64_t{0});
    }
  }

 private:
  [[nodiscard]] Bytes slot_bytes() const { return window_.size() / slot_count; }

  std::uint64_t handle_;
  Bytes offset_;
  Bytes size_;
  Session::Borrowed channel_;
  std::span<std::byte> window_;
  bool failed_ = false;
  std::array<std::uint64_t, slot_count> pending_{};  // each slot's request, since answers come in any order
};

}  // namespace

void upload(Session& session, const message::Claim& buffer, Bytes offset, Bytes size,
            const PieceHandler& fill) {
  Pipeline pipeline(session, buffer, offset, size);
  for (std::size_t i = 0; i < pipeline.count() + slot_count; ++i) {
    if (i >= slot_count) pipeline.finish(i);
    if (i >= pipeline.count()) continue;
    fill(pipeline.piece(i));
    pipeline.start(i, true);
  }
}

void download(Session& session, const message::Claim& buffer, Bytes offset, Bytes size,
              const PieceHandler& take) {
  Pipeline pipeline(session, buffer, offset, size);
  for (std::size_t i = 0; i < pipeline.count() + slot_count; ++i) {
    if (i >= slot_count) {
      pipeline.finish(i);
      take(pipeline.piece(i - slot_count));
    }
    if (i < pipeline.count()) pipeline.start(i, false);
  }
}

}  // namespace gb
