// One blocking connection to the daemon, for one thread at a time. It raises no SIGPIPE, and it never
// touches a descriptor that the program has closed and reused behind its back.
#pragma once

#include <sys/types.h>

#include <functional>

#include "client/session/codec.hpp"
#include "client/session/messages.hpp"
#include "proto/system/handles.hpp"
#include "proto/wire/frame.hpp"

namespace gb {

// How to spend the time until an answer comes.
struct WaitOptions {
  int cancel_fd = -1;  // the wait is called off when this becomes readable
  std::function<void(const message::Queued&)> on_queued;
  Millis timeout = forever;      // for a daemon that does not answer at all
  bool waits_for_daemon = true;  // for one that is away
};

// Throws if a descriptor that the daemon sent was dropped on the way.
void check_arrived(const Fd& descriptor);

class Channel {
 public:
  // Throws Cause::no_daemon or Cause::denied.
  explicit Channel(const std::string& path);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Returns the request's id.
  template <class Request>
  std::uint64_t send(const Request& request) {
    send_with_id(request, ++sent_);
    return sent_;
  }
  // Asks for no answer.
  template <class Request>
  void tell(const Request& request) {
    send_with_id(request, 0);
  }

  // The next answer. An error from the daemon is thrown.
  template <class Answer>
  Verdict<Answer> receive(const WaitOptions& waiting = {}) {
    protozero::pbf_reader body = next_answer(waiting);
    if (body.tag() == message::refusal_tag) return read<Refusal>(body);
    if (body.tag() != Answer::tag)
      throw Error(Cause::failed, "the daemon's reply is not of the kind expected");
    if constexpr (requires { Answer::bytes; }) {
      return Answer{read<std::string>(body)};
    } else {
      return read<Answer>(body);
    }
  }

  template <class Request>
  Verdict<typename Request::Answer> ask(const Request& request, const WaitOptions& waiting = {}) {
    send(request);
    return receive<typename Request::Answer>(waiting);
  }

  // The id of the request that the last answer was to.
  [[nodiscard]] std::uint64_t last_answered() const { return last_answered_; }
  // The descriptor that came with the last answer.
  Fd take_descriptor();
  Fd take_any_descriptor() { return std::move(received_); }
  [[nodiscard]] int socket() const { return socket_.get(); }
  [[nodiscard]] bool is_broken() const { return broken_; }
  [[nodiscard]] bool is_settled() const { return !broken_ && sent_ == answered_; }
  // False once the program has closed the descriptor.
  [[nodiscard]] bool is_ours() const;
  // That, or the daemon has hung up.
  [[nodiscard]] bool is_dead() const;
  // The connection's transfer window; it is opened at the first call.
  std::span<std::byte> window();

  std::uint64_t epoch = 0;  // the session's, when this was connected

 private:
  template <class Request>
  void send_with_id(const Request& request, std::uint64_t id) {
    std::string frame(frame_header_bytes, '\0');
    protozero::pbf_writer writer(frame);
    writer.add_uint64(1, id);
    codec::put(writer, Request::tag, request);
    write(frame);
  }

  template <class T>
  static T read(protozero::pbf_reader& body) {
    T value{};
    codec::get(body, value);
    return value;
  }

  void write(std::string& frame);
  protozero::pbf_reader next_answer(const WaitOptions& waiting);
  void read_more(int& cancel_fd, Millis timeout);
  [[noreturn]] void lose(const std::string& why);

  Fd socket_;
  ino_t inode_ = 0;
  FrameDecoder decoder_{max_reply_bytes};
  Fd received_;
  Mapping window_;
  std::uint64_t sent_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t last_answered_ = 0;
  bool broken_ = false;
};

}  // namespace gb
