#include "client/session/channel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "proto/model/text.hpp"
#include "proto/wire/address.hpp"

namespace gb {
namespace {

// Clear of the numbers that shells and programs pick for themselves, yet below 64: growing the descriptor
// table stalls a threaded process for milliseconds.
constexpr int lowest_descriptor = 40;

// The longest that one system call on the socket blocks.
constexpr int tick_ms = 1000;
constexpr Millis silence_before_probe = 3000;
constexpr std::uint64_t probe_id = ~std::uint64_t{0};

// Adds up the time that a caller has spent blocked. It needs a clock, because each signal that the program
// takes restarts the socket's time-out. A long gap means that this process was itself stopped, and is not
// held against the daemon.
class SilenceTimer {
 public:
  Millis elapsed() {
    const Millis now = steady_millis();
    return total_ += std::min<Millis>(now - std::exchange(last_, now), 2 * tick_ms);
  }

 private:
  Millis last_ = steady_millis();
  Millis total_ = 0;
};

bool should_try_again() {
  return errno == EAGAIN || errno == EINTR;
}

ino_t socket_inode(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

Channel::Channel(const std::string& path) {
  const sockaddr_un address = socket_address(path);
  socket_ = Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket_) throw_errno("cannot create a socket");
  if (Fd moved{fcntl(socket(), F_DUPFD_CLOEXEC, lowest_descriptor)}) socket_ = std::move(moved);
  inode_ = socket_inode(socket());
  const timeval tick{.tv_sec = tick_ms / 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket(), SOL_SOCKET, option, &tick, sizeof tick);
  // Connecting blocks while the daemon's backlog is full.
  for (SilenceTimer silence;;) {
    if (connect(socket(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return;
    if (!should_try_again()) break;
    if (silence.elapsed() >= max_silence) throw Unanswered(max_silence);
  }
  const int error = errno;
  if (error == EACCES || error == EPERM) {
    throw Error(Cause::denied, "not permitted to connect to " + quote(path) +
                                   ": see the modes of the socket and its directories");
  }
  throw Error(Cause::no_daemon, "no daemon is running on " + quote(path) + " (" + errno_text(error) + ")");
}

Channel::~Channel() {
  if (!is_ours()) socket_.release();
}

bool Channel::is_ours() const {
  return socket_inode(socket()) == inode_;
}

bool Channel::is_dead() const {
  pollfd entry{.fd = socket(), .events = POLLRDHUP};
  return !is_ours() || poll(&entry, 1, 0) > 0;
}

void Channel::lose(const std::string& why) {
  broken_ = true;
  throw Error(Cause::no_daemon, why);
}

protozero::pbf_writer Channel::begin_frame(std::uint64_t id) {
  frame_.assign(frame_header_bytes, '\0');
  protozero::pbf_writer writer(frame_);
  writer.add_uint64(1, id);
  return writer;
}

void Channel::write_frame() {
  if (frame_.size() > max_request_bytes) throw Error(Cause::invalid, "a name in the request is far too long");
  seal_frame(frame_);
  SilenceTimer silence;
  for (std::string_view rest = frame_; !rest.empty();) {
    if (const ssize_t count = ::send(socket(), rest.data(), rest.size(), MSG_NOSIGNAL); count >= 0) {
      rest.remove_prefix(count);
    } else if (!should_try_again() || silence.elapsed() >= max_silence) {
      // The daemon may have said why it hung up, and reading will tell. If it has not hung up, it will now.
      broken_ = true;
      shutdown(socket(), SHUT_WR);
      return;
    }
  }
}

void Channel::read_more(int& cancel_fd, Millis timeout) {
  for (SilenceTimer silence;;) {
    std::array<pollfd, 2> watched{{{.fd = socket(), .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}}};
    if (cancel_fd >= 0) poll(watched.data(), watched.size(), tick_ms);
    if ((cancel_fd < 0 || watched[0].revents != 0) && try_read()) return;
    if (watched[1].revents != 0) {
      cancel_fd = -1;
      timeout = std::min(timeout, max_silence);
      tell(message::Cancel{});
    }
    const Millis elapsed = silence.elapsed();
    if (elapsed >= timeout) {
      overdue_ = true;
      tell(message::Cancel{});  // if the daemon comes back, the request must not go on waiting there
      throw Unanswered(timeout);
    }
    // Until the daemon has answered the Hello, it takes no other request.
    if (elapsed >= silence_before_probe && answered_ != 0 && !std::exchange(probing_, true)) {
      begin_frame(probe_id);
      write_frame();
    }
  }
}

// False if nothing arrived within a tick.
bool Channel::try_read() {
  const std::span<char> space = decoder_.space();
  iovec data{space.data(), space.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t count = recvmsg(socket(), &header, MSG_CMSG_CLOEXEC);
  if (count < 0 && should_try_again()) return false;
  if (count <= 0) lose("the connection to the daemon was lost");
  decoder_.commit(count);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    received_ = Fd(descriptor);
  }
  return true;
}

protozero::pbf_reader Channel::next_answer(const WaitOptions& waiting) {
  int cancel_fd = waiting.cancel_fd;
  while (true) {
    const std::optional<std::string_view> frame = decoder_.next();
    if (!frame) {
      read_more(cancel_fd, waiting.timeout);
      continue;
    }
    protozero::pbf_reader reply(frame->data(), frame->size());
    const bool has_id = reply.next() && reply.tag() == 1;  // a reply with no id says why the daemon hangs up
    if (has_id) codec::get(reply, last_answered_);
    if (has_id && last_answered_ == probe_id) {
      probing_ = false;
      continue;
    }
    if (has_id && !reply.next()) lose("the daemon's reply is empty");
    if (reply.tag() == message::Queued::tag) {
      if (waiting.on_queued) waiting.on_queued(read<message::Queued>(reply));
      continue;
    }
    ++answered_;
    broken_ = broken_ || !has_id;
    if (reply.tag() != message::Failure::tag) return reply;
    const auto failure = read<message::Failure>(reply);
    throw Error(failure.cause, failure.text);
  }
}

void check_arrived(const Fd& descriptor) {
  if (!descriptor)
    throw Error(Cause::failed, "a descriptor from the daemon did not arrive: is this process out of them?");
}

Fd Channel::take_descriptor() {
  check_arrived(received_);
  return std::move(received_);
}

std::span<std::byte> Channel::window() {
  if (window_.bytes().empty()) {
    const Bytes size = ask(message::OpenWindow{})->value;
    window_ = Mapping::shared(take_descriptor(), size);
  }
  return window_.bytes();
}

}  // namespace gb
