#include "daemon/ipc/connection.hpp"

#include <linux/sockios.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <boost/asio/redirect_error.hpp>

#include "daemon/async/log_throttle.hpp"
#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {

Connection::Connection(asio::io_context& io, Fd socket, Credentials peer, UserRef user)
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

Task<> Connection::serve(Handler handler) try {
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
      handler(request);
    }
  }
  close();
} catch (const std::exception& error) {
  drop(error);
}

pb::Reply error_reply(const std::exception& error) {
  pb::Reply reply;
  reply.mutable_error()->set_cause(static_cast<std::uint32_t>(cause_of(error)));
  reply.mutable_error()->set_message(printable_lines(error.what()));
  return reply;
}

void Connection::drop(const std::exception& why) {
  static LogThrottle throttle;
  if (throttle.allows())
    spdlog::warn("dropped a client: pid={} user={}: {}", peer_.pid, user_->name(), why.what());
  if (queue_.empty() && user_->queued_bytes <= max_queued_bytes_per_user) send(error_reply(why));
  close();
}

void Connection::send(const pb::Reply& reply, Enclosure enclosure) {
  if (!open_) return;
  std::string frame(frame_header_bytes, '\0');
  reply.AppendToString(&frame);
  seal_frame(frame);
  const std::size_t sent = queue_.empty() ? write_some(frame, enclosure) : 0;
  if (sent == frame.size() || !open_) return;
  if (queued_bytes_ > max_queued_bytes || user_->queued_bytes > max_queued_bytes_per_user)
    return drop(Error(Cause::exhausted, "it does not read its replies"));
  add_queued(frame.size());
  queue_.push_back({std::move(frame), sent, std::move(enclosure)});
  if (queue_.size() == 1) spawn(*io_, flush(shared_from_this()));
}

std::size_t Connection::write_some(std::string_view bytes, Enclosure& enclosure) {
  std::size_t sent = 0;
  while (open_ && sent < bytes.size()) {
    iovec rest{const_cast<char*>(bytes.data()) + sent, bytes.size() - sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    if (const int descriptor = enclosure.descriptor.get(); descriptor >= 0) {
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
    if (count < 0 && errno != EAGAIN) close();
    if (count < 0) break;
    sent += count;
    if (std::exchange(enclosure.descriptor, {})) unread_descriptors_.push_back(std::move(enclosure.lease));
  }
  return sent;
}

Task<> Connection::flush([[maybe_unused]] std::shared_ptr<Connection> keep_alive) {
  while (!queue_.empty()) {
    auto& [frame, sent, enclosure] = queue_.front();
    sent += write_some(std::string_view(frame).substr(sent), enclosure);
    if (sent == frame.size() || !open_) {
      add_queued(-frame.size());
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
}

}  // namespace gb
