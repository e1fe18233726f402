#include "daemon/ipc/acceptor.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "daemon/monitor/process.hpp"
#include "proto/model/error.hpp"

namespace gb {
namespace {

constexpr Millis accept_retry_interval = 50;
constexpr Millis unread_check_interval = 400;

}  // namespace

void Acceptor::open(Fd listening) {
  if (socket_) socket_->close();
  socket_ = std::make_shared<Descriptor>(*io_, listening.release());
  socket_->native_non_blocking(true);
  spawn(*io_, accept(socket_));
}

void Acceptor::close() {
  if (socket_) std::exchange(socket_, nullptr)->close();
  closing_.cancel_all();
  for (Connection* connection : connections_) connection->close();
}

Task<> Acceptor::accept(std::shared_ptr<Descriptor> listening) {
  Wait pause(*io_, forever);
  pause.join(closing_);
  while (listening->is_open()) {
    Fd socket(accept4(listening->native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) {
      spawn(*io_, attend(std::move(socket)), [](const std::exception_ptr&) {});
      co_await asio::post(*io_, asio::use_awaitable);
    } else if (errno == EAGAIN) {
      co_await until_readable(*listening);
    } else {
      if (complaints_.allows()) spdlog::warn("cannot accept a connection: {}", errno_text(errno));
      co_await pause.sleep(accept_retry_interval);
    }
  }
}

Task<> Acceptor::attend(Fd socket) {
  Credentials peer = credentials_of(socket.get());
  const UserRef user = users_->get(peer.uid);
  const auto connection = std::make_shared<Connection>(*io_, std::move(socket), std::move(peer), user);
  connections_.insert(connection.get());
  arrivals_.wake_all();
  Lease lease;
  try {
    lease = users_->lease(user, {Resource::connections, Resource::descriptors});
    if (socket_) co_await converse_(connection);
  } catch (const std::exception& error) {
    connection->drop(error);
  }
  connections_.erase(connection.get());

  // Descriptors that a client leaves unread count against the daemon even after it hangs up.
  Wait pause(*io_, forever);
  pause.join(closing_);
  while (socket_ && connection->has_unread_descriptors()) co_await pause.sleep(unread_check_interval);
}

}  // namespace gb
