#include "daemon/metrics/server.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <boost/asio/redirect_error.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/handles.hpp"

namespace gb {
namespace {

namespace http = boost::beast::http;

constexpr std::size_t max_clients = 32;
constexpr std::uint32_t max_header_bytes = 8192;
constexpr std::chrono::seconds max_client_time(10);
constexpr std::chrono::milliseconds min_page_interval(50);
constexpr std::chrono::milliseconds accept_retry_interval(50);

std::string cannot_serve(const HostPort& address) {
  return "cannot serve metrics on " + quote(address.text());
}

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const HostPort& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.empty() ? nullptr : address.host.c_str(),
                                std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) throw Error(Cause::failed, cannot_serve(address) + ": " + gai_strerror(error));
  return {found, freeaddrinfo};
}

// 0, or the errno of the step that failed.
int listen_at(const addrinfo& address, Fd& socket) {
  socket = Fd(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return errno;
  const int on = 1;
  // The daemon before us leaves its connections in TIME_WAIT.
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.ai_family == AF_INET6) setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  const bool listens =
      bind(socket.get(), address.ai_addr, address.ai_addrlen) == 0 && listen(socket.get(), SOMAXCONN) == 0;
  return listens ? 0 : errno;
}

// With the port that the kernel chose, if it was asked to.
HostPort address_of(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getsockname(socket.get(), address, &length) != 0 ||
      getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw_errno("cannot read the metrics address back");
  }
  return {host.data(), static_cast<std::uint16_t>(std::stoi(port.data()))};
}

http::status status_for(const boost::system::error_code& error, const http::request_header<>& request) {
  if (error == http::error::header_limit || error == http::error::buffer_overflow)
    return http::status::request_header_fields_too_large;
  if (error) return http::status::bad_request;
  if (request.method() != http::verb::get && request.method() != http::verb::head)
    return http::status::method_not_allowed;
  const std::string_view target = request.target();
  return target.substr(0, target.find('?')) == "/metrics" ? http::status::ok : http::status::not_found;
}

}  // namespace

struct MetricsServer::Client {
  Client(asio::io_context& io, Fd accepted) : socket(io), deadline(io, max_client_time) {
    // If Asio cannot take it, this conversation ends at its first read, and the daemon goes on.
    boost::system::error_code error;
    socket.assign(accepted.get(), error);  // NOLINT(bugprone-unused-return-value): it is `error`
    if (!error) accepted.release();
  }

  void close() {
    socket.close();
    deadline.cancel();
  }

  Descriptor socket;
  asio::steady_timer deadline;
};

void MetricsServer::listen(const HostPort& address) {
  const Addresses found = resolve(address);
  int error = 0;
  std::vector<std::string> seen;  // a hosts file may name an address twice
  for (const addrinfo* each = found.get(); each != nullptr; each = each->ai_next) {
    std::string bytes(reinterpret_cast<const char*>(each->ai_addr), each->ai_addrlen);
    if (std::ranges::count(seen, bytes) != 0) continue;
    seen.push_back(std::move(bytes));
    Fd socket;
    error = listen_at(*each, socket);
    if (error == EAFNOSUPPORT || error == EADDRNOTAVAIL) continue;  // as for ::1 where IPv6 is off
    if (error != 0)
      throw Error(error == EACCES ? Cause::denied : Cause::failed,
                  cannot_serve(address) + ": " + errno_text(error));
    spdlog::info("serving metrics at http://{}/metrics", address_of(socket).text());
    spawn(*io_, accept(listeners_.emplace_back(*io_, socket.release())));
  }
  if (listeners_.empty()) throw Error(Cause::failed, cannot_serve(address) + ": " + errno_text(error));
}

void MetricsServer::stop() {
  for (Descriptor& listener : listeners_) listener.close();
  for (const auto& client : clients_) client->close();
}

Task<> MetricsServer::accept(Descriptor& listener) {
  while (listener.is_open()) {
    Fd socket(accept4(listener.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) {
      // The oldest makes way. If the newest were turned away, a few idle connections would end all scraping.
      if (clients_.size() == max_clients) {
        clients_.front()->close();
        clients_.pop_front();
      }
      const auto client = clients_.emplace_back(std::make_shared<Client>(*io_, std::move(socket)));
      client->deadline.async_wait([client](const boost::system::error_code&) { client->close(); });
      spawn(*io_, converse(client), [this, client](const std::exception_ptr&) {
        client->close();
        clients_.remove(client);
      });
      co_await asio::post(*io_, asio::use_awaitable);
    } else if (errno == EAGAIN) {
      co_await until_readable(listener);
    } else {
      asio::steady_timer pause(*io_, accept_retry_interval);
      co_await until_expired(pause);
    }
  }
}

Task<> MetricsServer::converse(std::shared_ptr<Client> client) {
  boost::system::error_code error;
  auto noting_error = asio::redirect_error(asio::use_awaitable, error);
  boost::beast::flat_static_buffer<max_header_bytes> input;
  http::request_parser<http::empty_body> parser;
  parser.header_limit(max_header_bytes);
  co_await http::async_read_header(client->socket, input, parser, noting_error);

  http::response<http::string_body> response(status_for(error, parser.get()), 11);
  if (response.result() == http::status::ok) {
    co_await refresh_page(*client);
    response.body() = page_;
    response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  } else {
    response.body() = "gpubudgetd answers GET /metrics\n";
    response.set(http::field::content_type, "text/plain");
    response.set(http::field::allow, "GET, HEAD");
  }
  response.keep_alive(false);
  response.prepare_payload();
  if (parser.get().method() == http::verb::head) response.body().clear();
  co_await http::async_write(client->socket, response, noting_error);
}

// No answer is older than its question, and those who ask in a crowd share the next page.
Task<> MetricsServer::refresh_page(const Client& client) {
  const Clock::time_point asked = Clock::now();
  asio::steady_timer pause(*io_, next_page_time_);
  co_await until_expired(pause);
  if (page_time_ >= asked || !client.socket.is_open()) co_return;
  page_time_ = Clock::now();
  page_ = make_page_();
  // However large the ledger is, scraping gets no more than a tenth of its thread.
  next_page_time_ =
      page_time_ + std::max<Clock::duration>(min_page_interval, 10 * (Clock::now() - page_time_));
}

}  // namespace gb
