// One client's socket: requests in, replies out. Nothing here ever blocks, and a peer that sends rubbish
// or stops reading loses this connection and nothing else.
#pragma once

#include <deque>

#include "daemon/async/asio.hpp"
#include "daemon/core/host.hpp"
#include "daemon/core/users.hpp"
#include "proto/wire/frame.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

// Unread replies. One reply may be larger, but none is queued behind more than this.
constexpr Bytes max_queued_bytes = mib;
constexpr Bytes max_queued_bytes_per_user = 256 * mib;

// A descriptor on its way to a client. It counts against the daemon until the client has read it.
struct Enclosure {
  Fd descriptor;
  Lease lease;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Handler = std::function<void(const pb::Request&)>;

  Connection(asio::io_context& io, Fd socket, Credentials peer, UserRef user);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Until the connection closes. If the handler throws, the peer is dropped.
  Task<> serve(Handler handler);
  void send(const pb::Reply& reply, Enclosure enclosure = {});
  // Tells the peer why, logs it, and closes.
  void drop(const std::exception& why);
  void close();
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] bool has_unread_descriptors();

  [[nodiscard]] int socket() { return socket_.native_handle(); }
  [[nodiscard]] const Credentials& peer() const { return peer_; }
  [[nodiscard]] const UserRef& user() const { return user_; }

 private:
  struct Outgoing {
    std::string frame;
    std::size_t sent = 0;
    Enclosure enclosure;
  };

  // Returns how much of `bytes` it has sent.
  std::size_t write_some(std::string_view bytes, Enclosure& enclosure);
  Task<> flush(std::shared_ptr<Connection> keep_alive);
  void forget_read_descriptors();
  void add_queued(Bytes amount);

  asio::io_context* io_;
  Descriptor socket_;
  Credentials peer_;
  UserRef user_;
  std::deque<Outgoing> queue_;
  Bytes queued_bytes_ = 0;
  std::vector<Lease> unread_descriptors_;
  bool open_ = true;
};
using ConnectionRef = std::shared_ptr<Connection>;

pb::Reply error_reply(const std::exception& error);

}  // namespace gb
