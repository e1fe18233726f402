#include "daemon/server/reception.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "daemon/server/requests.hpp"
#include "proto/model/error.hpp"

namespace gb {
namespace {

constexpr Millis accept_retry_interval = 50;
constexpr Millis unread_check_interval = 400;

}  // namespace

Reception::Reception(Service& service)
    : service_(&service),
      handler_([&service](Connection& connection, const pb::Request& request) {
        dispatch(service, connection, request);
      }),
      socket_(*service.io) {}

void Reception::open(Fd listening) {
  socket_.assign(listening.release());
  socket_.native_non_blocking(true);
  spawn(*service_->io, accept());
}

void Reception::close() {
  socket_.close();
  closing_.cancel_all();
  for (Connection* connection : connections_) connection->close();
}

void Reception::fail_calls_on(DeviceSet failed) {
  if (failed.empty()) return;
  DeviceSet in_service;
  for (const auto& [index, device] : service_->devices) {
    if (!device.fault()) in_service.insert(index);
  }
  for (Connection* connection : connections_) {
    const Connection::State& state = connection->state();
    const bool has_no_choice = (state.waiting_for & in_service).empty();
    const DeviceSet causes =
        failed & (has_no_choice ? state.working_on | state.waiting_for : state.working_on);
    if (causes.empty() || state.calls_in_flight == 0) continue;
    connection->send(error_reply(service_->devices.at(*causes.begin()).failure()));
    connection->close();
  }
}

Task<> Reception::accept() {
  Wait pause(*service_->io, forever);
  pause.join(closing_);
  while (socket_.is_open()) {
    Fd socket(accept4(socket_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) {
      spawn(*service_->io, converse(std::move(socket)), [](const std::exception_ptr&) {});
      co_await asio::post(*service_->io, asio::use_awaitable);
    } else if (errno == EAGAIN) {
      co_await until_readable(socket_);
    } else {
      if (complaints_.allows()) spdlog::warn("cannot accept a connection: {}", errno_text(errno));
      co_await pause.sleep(accept_retry_interval);
    }
  }
}

Task<> Reception::converse(Fd socket) {
  Peer peer = Peer::of(socket.get());
  const UserRef user = service_->users.get(peer.uid);
  const auto connection =
      std::make_shared<Connection>(*service_->io, std::move(socket), std::move(peer), user);
  connections_.insert(connection.get());
  arrivals_.wake_all();
  Lease lease;
  try {
    lease = service_->users.lease(user, {Resource::connections, Resource::descriptors});
    co_await service_->users.learn_name(user->uid);
    co_await service_->survey.catch_up();
    if (socket_.is_open()) co_await connection->serve(handler_);
  } catch (const std::exception& error) {
    connection->send(error_reply(error));
    if (complaints_.allows())
      spdlog::warn("dropped a client: pid={} user={}: {}", connection->peer().pid, user->name(),
                   error.what());
  }
  connection->close();
  connections_.erase(connection.get());
  service_->holders.detach(*connection);

  // Descriptors that a client leaves unread count against the daemon even after it hangs up.
  Wait pause(*service_->io, forever);
  pause.join(closing_);
  while (socket_.is_open() && connection->has_unread_descriptors())
    co_await pause.sleep(unread_check_interval);
}

}  // namespace gb
