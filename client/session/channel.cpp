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
  if (TEMP_FAILURE_RETRY(connect(socket(), reinterpret_cast<const sockaddr*>(&address), sizeof address)) == 0)
    return;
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

void Channel::write(std::string& frame) {
  if (frame.size() > max_request_bytes) throw Error(Cause::invalid, "a name in the request is far too long");
  seal_frame(frame);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::send(socket(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) {
      // The daemon may have said why it hung up, and reading will tell. If it has not hung up, it will now.
      broken_ = true;
      shutdown(socket(), SHUT_WR);
      return;
    }
    rest.remove_prefix(count);
  }
}

void Channel::read_more(int& cancel_fd, Millis timeout) {
  while (cancel_fd >= 0 || timeout != forever) {
    std::array<pollfd, 2> watched{{{.fd = socket(), .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}}};
    const int wait_ms = timeout == forever ? -1 : static_cast<int>(timeout);
    if (TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), wait_ms)) == 0) {
      lose("the daemon has not answered in " + format_time(timeout));
    }
    if (watched[0].revents != 0) break;
    if (watched[1].revents == 0) continue;
    cancel_fd = -1;
    tell(message::Cancel{});
  }

  const std::span<char> space = decoder_.space();
  iovec data{space.data(), space.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket(), &header, MSG_CMSG_CLOEXEC));
  if (count <= 0) lose("the connection to the daemon was lost");
  decoder_.commit(count);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    received_ = Fd(descriptor);
  }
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
    const bool has_id = reply.next() && reply.tag() == 1;  // without one, it is the daemon's last word
    if (has_id) codec::get(reply, last_answered_);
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
