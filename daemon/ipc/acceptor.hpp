// Accepts connections within each user's bounds, and sees each through to its last unread descriptor.
#pragma once

#include "daemon/async/log_throttle.hpp"
#include "daemon/async/wait.hpp"
#include "daemon/ipc/connection.hpp"

namespace gb {

class Acceptor {
 public:
  // Serves one connection until it closes.
  using Converse = std::function<Task<>(ConnectionRef)>;

  Acceptor(asio::io_context& io, Users& users, Converse converse)
      : io_(&io), users_(&users), converse_(std::move(converse)) {}

  // In place of the last one, if there was any.
  void open(Fd listening);
  void close();

  [[nodiscard]] bool is_empty() const { return connections_.empty(); }
  [[nodiscard]] WaitList& arrivals() { return arrivals_; }

 private:
  Task<> accept(std::shared_ptr<Descriptor> listening);
  Task<> attend(Fd socket);

  asio::io_context* io_;
  Users* users_;
  Converse converse_;
  std::shared_ptr<Descriptor> socket_;
  std::set<Connection*> connections_;
  WaitList arrivals_;
  WaitList closing_;
  LogThrottle complaints_;
};

}  // namespace gb
