// One blocking connection to the daemon, for one thread at a time. It raises no SIGPIPE, and it never
// touches a descriptor that the program has closed and reused behind its back.
//
// No call blocks for ever on a daemon that is stopped or hung. A request may rightly take any time, so when
// the daemon has been silent for a few seconds the channel sends a probe: a request with no body, which every
// daemon answers at once with "unsupported". Only if nothing at all arrives in `WaitOptions::timeout` does
// the call throw Unanswered. The socket's own time-outs wake the caller, so a prompt answer costs no extra
// call.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "client/session/codec.hpp"
#include "client/session/messages.hpp"
#include "proto/system/handles.hpp"
#include "proto/wire/frame.hpp"

namespace gb {

inline Millis steady_millis() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

// How long a daemon may be silent, probes included, before a call gives up on it.
constexpr Millis max_silence = 10'000;

constexpr const char* unanswered = "the daemon does not answer";

// The daemon has not hung up, but has sent nothing for this long. It may yet carry out the request.
class Unanswered : public Error {
 public:
  explicit Unanswered(Millis silence)
      : Error(Cause::no_daemon,
              unanswered + (": it has been silent for " + format_time(silence)) + " (is it stopped?)") {}
};

// How to spend the time until an answer comes.
struct WaitOptions {
  int cancel_fd = -1;  // the wait is called off when this becomes readable
  std::function<void(const message::Queued&)> on_queued;
  Millis timeout = max_silence;  // for a daemon that sends nothing at all
  bool waits_for_daemon = true;  // whether to wait for a new daemon if this one has gone
};

// Throws if a descriptor that the daemon sent was dropped on the way.
void check_arrived(const Fd& descriptor);

class Channel {
 public:
  // Throws Cause::no_daemon or Cause::denied.
  explicit Channel(const std::string& path);
  ~Channel();

  // Returns the request's id.
  template <class Request>
  std::uint64_t send(const Request& request) {
    tell(request, ++sent_);
    return sent_;
  }
  // With no id, it asks for no answer.
  template <class Request>
  void tell(const Request& request, std::uint64_t id = 0) {
    protozero::pbf_writer writer = begin_frame(id);
    codec::put(writer, Request::tag, request);
    write_frame();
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
  // Whether a call has thrown Unanswered.
  [[nodiscard]] bool is_overdue() const { return overdue_; }
  // Whether every request has had its answer, so that the next caller can use the connection.
  [[nodiscard]] bool is_reusable() const { return !broken_ && !probing_ && sent_ == answered_; }
  // False once the program has closed the descriptor.
  [[nodiscard]] bool is_ours() const;
  // That, or the daemon has hung up.
  [[nodiscard]] bool is_dead() const;
  // The connection's transfer window; it is opened at the first call.
  std::span<std::byte> window();

  // These are the session's notes about the connection.
  std::uint64_t epoch = 0;   // in which it was made; see holdings.hpp
  bool can_reclaim = false;  // whether its daemon has the capability "reclaim"
  Bytes spend_bytes = 0;     // what its last Spend asked for

 private:
  template <class T>
  static T read(protozero::pbf_reader& body) {
    T value{};
    codec::get(body, value);
    return value;
  }

  protozero::pbf_writer begin_frame(std::uint64_t id);
  void write_frame();
  protozero::pbf_reader next_answer(const WaitOptions& waiting);
  void read_more(int& cancel_fd, Millis timeout);
  bool try_read();
  [[noreturn]] void lose(const std::string& why);

  Fd socket_;
  ino_t inode_ = 0;
  std::string frame_;  // kept between requests, so that sending allocates nothing
  FrameDecoder decoder_{max_reply_bytes};
  Fd received_;
  Mapping window_;
  std::uint64_t sent_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t last_answered_ = 0;
  bool broken_ = false;
  bool probing_ = false;  // a probe has not been answered yet
  bool overdue_ = false;
};

}  // namespace gb
