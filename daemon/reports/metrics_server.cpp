#include "daemon/reports/metrics_server.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <set>

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"

namespace gb {
namespace {

namespace http = boost::beast::http;
using asio::ip::tcp;

constexpr std::size_t max_clients = 32;
constexpr std::uint32_t max_header_bytes = 8192;
constexpr std::chrono::seconds max_client_time(10);
constexpr std::chrono::milliseconds min_page_interval(50);
constexpr std::chrono::milliseconds accept_retry_interval(50);

// Asio does not set this, and an OpenCL driver may start a compiler at any time.
void close_on_exec(auto& socket) {
  fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
}

// None for a kind of address that the machine lacks, such as ::1 where IPv6 is off.
std::optional<tcp::acceptor> listen_at(asio::io_context& io, const tcp::endpoint& endpoint) try {
  tcp::acceptor acceptor(io, endpoint.protocol());
  close_on_exec(acceptor);
  acceptor.set_option(tcp::acceptor::reuse_address(true));  // the last daemon's connections are in TIME_WAIT
  if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(true));
  acceptor.bind(endpoint);
  acceptor.listen();
  return acceptor;
} catch (const boost::system::system_error& error) {
  if (error.code().value() != EAFNOSUPPORT && error.code().value() != EADDRNOTAVAIL) throw;
  return std::nullopt;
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

// The stream closes itself when its time is up.
struct MetricsServer::Client : boost::beast::basic_stream<tcp> {
  using basic_stream::basic_stream;
};

void MetricsServer::listen(const HostPort& address) try {
  std::set<tcp::endpoint> seen;  // a hosts file may name an address twice
  for (const tcp::endpoint endpoint :
       tcp::resolver(*io_).resolve(address.host, std::to_string(address.port),
                                   tcp::resolver::passive | tcp::resolver::numeric_service)) {
    std::optional<tcp::acceptor> acceptor =
        seen.insert(endpoint).second ? listen_at(*io_, endpoint) : std::nullopt;
    if (!acceptor) continue;
    const HostPort bound{endpoint.address().to_string(),
                         acceptor->local_endpoint().port()};  // port 0 has become a real one
    spdlog::info("serving metrics at http://{}/metrics", bound.text());
    spawn(*io_, accept(listeners_.emplace_back(std::move(*acceptor))));
  }
  if (listeners_.empty()) throw boost::system::system_error(EADDRNOTAVAIL, boost::system::system_category());
} catch (const boost::system::system_error& error) {
  throw Error(error.code() == asio::error::access_denied ? Cause::denied : Cause::failed,
              "cannot serve metrics on " + quote(address.text()) + ": " + error.code().message());
}

void MetricsServer::stop() {
  for (tcp::acceptor& listener : listeners_) listener.close();
  for (const auto& client : clients_) client->close();
}

Task<> MetricsServer::accept(tcp::acceptor& listener) {
  while (listener.is_open()) {
    boost::system::error_code error;
    tcp::socket socket = co_await listener.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (!listener.is_open()) break;
    if (error) {  // out of descriptors, most likely
      asio::steady_timer pause(*io_, accept_retry_interval);
      co_await until_expired(pause);
      continue;
    }
    close_on_exec(socket);
    // The oldest makes way. If the newest were turned away, a few idle connections would end all scraping.
    if (clients_.size() == max_clients) {
      clients_.front()->close();
      clients_.pop_front();
    }
    const auto client = clients_.emplace_back(std::make_shared<Client>(std::move(socket)));
    client->expires_after(max_client_time);
    spawn(*io_, answer(client), [this, client](const std::exception_ptr&) { clients_.remove(client); });
  }
}

Task<> MetricsServer::answer(std::shared_ptr<Client> client) {
  boost::system::error_code error;
  auto noting_error = asio::redirect_error(asio::use_awaitable, error);
  boost::beast::flat_static_buffer<max_header_bytes> input;
  http::request_parser<http::empty_body> parser;
  parser.header_limit(max_header_bytes);
  co_await http::async_read_header(*client, input, parser, noting_error);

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
  co_await http::async_write(*client, response, noting_error);
}

// A client gets a page that was made after it asked. Clients that ask at about the same time share one.
Task<> MetricsServer::refresh_page(const Client& client) {
  const Clock::time_point asked = Clock::now();
  asio::steady_timer pause(*io_, next_page_time_);
  co_await until_expired(pause);
  if (page_time_ >= asked || !client.socket().is_open()) co_return;
  page_time_ = Clock::now();
  page_ = make_page_();
  // However large the ledger is, scraping gets no more than a tenth of its thread.
  next_page_time_ =
      page_time_ + std::max<Clock::duration>(min_page_interval, 10 * (Clock::now() - page_time_));
}

}  // namespace gb
