#include "daemon/server/connection.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <boost/asio/redirect_error.hpp>

#include "proto/model/error.hpp"

namespace gb {

Connection::Connection(asio::io_context& io, Fd socket, Peer peer, UserRef user)
    : io_(&io), socket_(io, socket.get()), peer_(std::move(peer)), user_(std::move(user)) {
  socket.release();  // only now, since Asio may have failed to take it
}

Connection::~Connection() {
  add_queued(-queued_bytes_);
}

void Connection::add_queued(Bytes amount) {
  queued_bytes_ += amount;
  user_->queued_bytes += amount;
}

Task<> Connection::serve(const Handler& handler) {
  FrameDecoder decoder(max_request_bytes);
  pb::Request request;
  boost::system::error_code error;
  while (open_) {
    const std::span<char> space = decoder.space();
    const std::size_t count = co_await socket_.async_read_some(
        asio::buffer(space.data(), space.size()), asio::redirect_error(asio::use_awaitable, error));
    if (error) break;
    decoder.commit(count);
    forget_read_descriptors();
    for (bool first = true; const auto frame = decoder.next(); first = false) {
      if (!first) co_await asio::post(*io_, asio::use_awaitable);  // a burst takes turns with the others
      if (!open_) break;
      if (!request.ParseFromArray(frame->data(), static_cast<int>(frame->size()))) {
        throw Error(Cause::invalid, "a frame is not a request");
      }
      handler(*this, request);
    }
  }
  if (overflowed_) throw Error(Cause::exhausted, "it does not read its replies");
}

void Connection::send(const pb::Reply& reply, Enclosure enclosure) {
  if (!open_) return;
  Outgoing outgoing{.frame = std::string(frame_header_bytes, '\0'), .enclosure = std::move(enclosure)};
  reply.AppendToString(&outgoing.frame);
  seal_frame(outgoing.frame);
  if (queue_.empty() && write_some(outgoing)) return;
  if (queued_bytes_ > max_queued_bytes || user_->queued_bytes > max_queued_bytes_per_user) {
    overflowed_ = true;
    return close();
  }
  add_queued(outgoing.frame.size());
  queue_.push_back(std::move(outgoing));
  if (queue_.size() == 1) spawn(*io_, flush(shared_from_this()));
}

bool Connection::write_some(Outgoing& outgoing) {
  while (open_ && outgoing.sent < outgoing.frame.size()) {
    iovec rest{outgoing.frame.data() + outgoing.sent, outgoing.frame.size() - outgoing.sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    if (const int descriptor = outgoing.enclosure.descriptor.get(); descriptor >= 0) {
      message.msg_control = control.data();
      message.msg_controllen = control.size();
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      header->cmsg_len = CMSG_LEN(sizeof(int));
      header->cmsg_level = SOL_SOCKET;
      header->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
      forget_read_descriptors();
    }
    const ssize_t count = sendmsg(socket(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return false;
    if (count < 0) {
      close();
      break;
    }
    outgoing.sent += count;
    if (std::exchange(outgoing.enclosure.descriptor, {}))
      unread_descriptors_.push_back(std::move(outgoing.enclosure.lease));
  }
  return true;
}

Task<> Connection::flush([[maybe_unused]] std::shared_ptr<Connection> keep_alive) {
  while (!queue_.empty()) {
    if (write_some(queue_.front())) {
      add_queued(-queue_.front().frame.size());
      queue_.pop_front();
    } else {
      co_await until_writable(socket_);
    }
  }
}

void Connection::forget_read_descriptors() {
  int unread_bytes = 0;
  if (!unread_descriptors_.empty() && (ioctl(socket(), SIOCOUTQ, &unread_bytes) != 0 || unread_bytes == 0)) {
    unread_descriptors_.clear();
  }
}

bool Connection::has_unread_descriptors() {
  forget_read_descriptors();
  return !unread_descriptors_.empty();
}

void Connection::close() {
  if (!std::exchange(open_, false)) return;
  shutdown(socket(), SHUT_RDWR);
  socket_.cancel();
  state_.waits.cancel_all();
}

}  // namespace gb
