// GET /metrics over HTTP, one request to a connection. Anyone on the network may be asking, on the thread
// that owns the ledger, so connections, their time, their headers and the rate of snapshots are all bounded.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include <boost/asio/ip/tcp.hpp>

#include "daemon/async/asio.hpp"
#include "daemon/config/settings.hpp"

namespace gb {

class MetricsServer {
 public:
  MetricsServer(asio::io_context& io, std::function<std::string()> make_page)
      : io_(&io), make_page_(std::move(make_page)) {}

  // On every address that the host has. Throws if it has none, or one is taken.
  void listen(const HostPort& address);
  void stop();

 private:
  struct Client;

  Task<> accept(asio::ip::tcp::acceptor& listener);
  Task<> answer(std::shared_ptr<Client> client);
  Task<> refresh_page(const Client& client);

  asio::io_context* io_;
  std::function<std::string()> make_page_;
  std::list<asio::ip::tcp::acceptor> listeners_;
  std::list<std::shared_ptr<Client>> clients_;  // the oldest first
  std::string page_;
  Clock::time_point page_time_;
  Clock::time_point next_page_time_;
};

}  // namespace gb
