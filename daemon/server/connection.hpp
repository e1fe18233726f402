// One client's socket: requests in, replies out. Nothing here ever blocks, and a peer that sends rubbish
// or stops reading loses this connection and nothing else.
#pragma once

#include <deque>

#include "daemon/async/wait.hpp"
#include "daemon/server/peer.hpp"
#include "daemon/server/users.hpp"
#include "proto/wire/frame.hpp"
#include "proto/wire/gpubudget.pb.h"

namespace gb {

constexpr std::size_t max_calls_in_flight = 64;
// Unread replies. One reply may be larger, but none is queued behind more than this.
constexpr Bytes max_queued_bytes = mib;
constexpr Bytes max_queued_bytes_per_user = 256 * mib;

struct Session;
struct Window;

// A descriptor on its way to a client. It counts against the daemon until the client has read it.
struct Enclosure {
  Fd descriptor;
  Lease lease;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Handler = std::function<void(Connection&, const pb::Request&)>;

  Connection(asio::io_context& io, Fd socket, Peer peer, UserRef user);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Until the connection closes. Throws what was wrong with the peer.
  Task<> serve(const Handler& handler);
  void send(const pb::Reply& reply, Enclosure enclosure = {});
  void close();
  [[nodiscard]] bool is_open() const { return open_; }
  [[nodiscard]] bool has_unread_descriptors();

  [[nodiscard]] int socket() { return socket_.native_handle(); }
  [[nodiscard]] const Peer& peer() const { return peer_; }
  [[nodiscard]] const UserRef& user() const { return user_; }

  // What the requests on it have set up.
  struct State {
    bool greeted = false;
    std::size_t calls_in_flight = 0;
    DeviceSet working_on;   // those calls fail if any of these does,
    DeviceSet waiting_for;  // or if all of these do
    std::shared_ptr<Session> session;
    std::shared_ptr<Window> window;
    WaitList waits;
  };
  [[nodiscard]] State& state() { return state_; }

 private:
  struct Outgoing {
    std::string frame;
    std::size_t sent = 0;
    Enclosure enclosure;
  };

  // False if the socket is full.
  bool write_some(Outgoing& outgoing);
  Task<> flush(std::shared_ptr<Connection> keep_alive);
  void forget_read_descriptors();
  void add_queued(Bytes amount);

  asio::io_context* io_;
  Descriptor socket_;
  Peer peer_;
  UserRef user_;
  State state_;
  std::deque<Outgoing> queue_;
  Bytes queued_bytes_ = 0;
  std::vector<Lease> unread_descriptors_;
  bool open_ = true;
  bool overflowed_ = false;
};

}  // namespace gb
