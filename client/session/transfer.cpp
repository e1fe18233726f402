#include "client/session/transfer.hpp"

namespace gb {
namespace {

constexpr std::size_t slot_count = 4;
constexpr Bytes min_pinned_bytes = 4 * mib;  // below this, pinning would cost more than it saves

// The pieces of one transfer.
class Pipeline {
 public:
  Pipeline(ClientSession& session, const message::Claim& buffer, Bytes offset, Bytes size)
      : session_(&session), handle_(buffer.handle), offset_(offset), size_(size) {
    if (saturating_add(offset, size) > buffer.size) {
      throw Error(Cause::invalid, std::to_string(size) + " bytes at offset " + std::to_string(offset) +
                                      " do not fit in a buffer of " + std::to_string(buffer.size) + " bytes");
    }
    with_retries([] {});
  }

  // If the caller's handler threw, waits for the pieces in flight, so that none lands after the call returns.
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
    Pending& pending = pending_.at(index % slot_count);
    pending.request = {.handle = handle_,
                       .write = write,
                       .offset = offset_ + index * slot_bytes(),
                       .window_offset = index % slot_count * slot_bytes(),
                       .size = piece(index).size()};
    pending.id = channel_->send(pending.request);
  }
  void finish(std::size_t index) {
    failed_ = true;  // until the answers prove otherwise
    with_retries([&] {
      while (pending_.at(index % slot_count).id != 0) {
        (void)*channel_->receive<message::Done>();
        for (Pending& pending : pending_) {
          if (pending.id == channel_->last_answered()) pending.id = 0;
        }
      }
    });
    failed_ = false;
  }

 private:
  struct Pending {
    std::uint64_t id = 0;  // answers come in any order
    message::Transfer request;
  };

  [[nodiscard]] Bytes slot_bytes() const { return window_.size() / slot_count; }

  void with_retries(const std::function<void()>& step) {
    for (Retry retry(session_->outage());;) {
      try {
        if (!channel_ || channel_->is_broken()) move_to_new_channel();
        return step();
      } catch (const Error& error) {
        retry.pause(error);
      }
    }
  }

  // Connects again and repeats the pieces in flight. The caller cannot be asked for a piece twice, so the old
  // window's contents are copied into the new one.
  void move_to_new_channel() {
    ClientSession::Borrowed channel = session_->borrow();
    const std::span<std::byte> window = channel->window();
    if (size_ >= min_pinned_bytes) (void)*channel->ask(message::PinWindow{handle_});
    if (window.size() < window_.size()) throw Error(Cause::failed, "the daemon was replaced in mid-transfer");
    std::ranges::copy(window_.first(std::min<Bytes>(size_, window_.size())), window.begin());
    window_ = window_.empty() ? window : window.first(window_.size());
    channel_ = std::move(channel);
    for (Pending& pending : pending_) {
      if (pending.id != 0) pending.id = channel_->send(pending.request);
    }
  }

  ClientSession* session_;
  std::uint64_t handle_;
  Bytes offset_;
  Bytes size_;
  ClientSession::Borrowed channel_;
  std::span<std::byte> window_;
  bool failed_ = false;
  std::array<Pending, slot_count> pending_{};
};

}  // namespace

// Each turn waits for the piece that last used a slot, and then starts the slot's next piece.
void transfer(Direction direction, ClientSession& session, const message::Claim& buffer, Bytes offset,
              Bytes size, const PieceHandler& handle) {
  const bool is_upload = direction == Direction::upload;
  Pipeline pipeline(session, buffer, offset, size);
  for (std::size_t i = 0; i < pipeline.count() + slot_count; ++i) {
    if (i >= slot_count) pipeline.finish(i);
    if (i >= slot_count && !is_upload) handle(pipeline.piece(i - slot_count));
    if (i >= pipeline.count()) continue;
    if (is_upload) handle(pipeline.piece(i));
    pipeline.start(i, is_upload);
  }
}

}  // namespace gb
