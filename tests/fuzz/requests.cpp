// Frames and requests, from a socket through the daemon's real dispatch. Whatever four clients of three users
// send, no ceiling is passed, every reply can be read, and all is returned in the end.
#include <sys/socket.h>
#include <unistd.h>

#include "proto/wire/encode.hpp"
#include "tests/fuzz/daemon.hpp"
#include "tests/fuzz/inputs.pb.h"
#include "tests/fuzz/targets.hpp"

namespace gb::fuzz {
namespace {

constexpr std::uint32_t limited_uid = 1001;
constexpr std::uint32_t guaranteed_uid = 1002;
constexpr std::uint32_t shared_gid = 5;

struct Player {
  std::uint32_t uid = 0;
  Fd socket;
  std::shared_ptr<Connection> connection;  // the daemon's end
  FrameDecoder replies{max_reply_bytes};
  std::vector<Fd> received;  // its session lasts as long as it has the credit page
  std::uint64_t session = 0;
};

Policy policy_with(const Conversation::Limits& limits) {
  Policy policy = generous_policy();
  const Bytes budget = std::clamp<Bytes>(decode(limits.budget()).of(device_bytes), 1, device_bytes);
  for (auto& [index, device] : policy.devices) device.budget = limits.has_budget() ? budget : device_bytes;
  if (limits.has_user()) policy.users[limited_uid].limit = decode(limits.user());
  if (limits.has_max_reserve()) policy.users[limited_uid].max_reserve = decode(limits.max_reserve());
  if (limits.has_group()) policy.groups[shared_gid].limit = decode(limits.group());
  const Bytes most = policy.devices[0].budget;
  policy.users[guaranteed_uid].guarantee = Size{std::min(decode(limits.guarantee()).of(most), most)};
  return policy;
}

class Scene {
 public:
  void play(const Conversation::Step& step) {
    Player& client = clients_.at(step.client() % clients_.size());
    if (step.has_request()) send(client, frame_of(client, step.request()));
    if (step.has_raw()) send(client, step.raw());
    if (step.has_hang_up() || step.has_die()) client.socket = {};
    if (step.has_die()) client.received.clear();
    if (step.has_reload()) daemon_->core.reload(policy_ = policy_with(step.reload()));
    if (step.has_restart()) {
      const journal::Contents recorded = stop();
      daemon_.reset();  // it has the journal's lock
      daemon_ = std::make_unique<Daemon>(policy_, recorded);
    }
    // What is held already, or is said to be, is honoured beyond today's limits.
    may_exceed_ =
        may_exceed_ || step.request().has_resume() || step.has_raw() || (step.has_reload() && has_begun_);
    has_begun_ = true;

    daemon_->poll();
    for (int round = 0; round < 3 && !step.hurry() && is_busy(client); ++round) daemon_->catch_up();
    for (Player& each : clients_) {
      if (!step.deaf()) read_replies(each);
    }
    check_accounts();
  }

  journal::Contents stop() {
    for (Player& client : clients_) disconnect(client);
    return daemon_->stop();
  }

 private:
  [[nodiscard]] bool is_busy(const Player& player) const {
    return std::ranges::any_of(daemon_->api.clients, [&](const Client* client) {
      return client->connection == player.connection && client->calls_in_flight != 0;
    });
  }

  static void disconnect(Player& client) {
    if (client.connection) std::exchange(client.connection, nullptr)->close();
    client.socket = {};
  }

  void connect(Player& client) {
    disconnect(client);
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
            "there are descriptors left");
    const int least = 1;  // so that a few unread replies fill it
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &least, sizeof least);
    client.socket = Fd(ends[0]);
    client.replies = FrameDecoder(max_reply_bytes);
    Credentials peer{static_cast<std::uint32_t>(getpid()), client.uid, {shared_gid}};
    client.connection = std::make_shared<Connection>(daemon_->io, Fd(ends[1]), std::move(peer),
                                                     daemon_->core.users.get(client.uid));
    spawn(daemon_->io, daemon_->api.converse(client.connection));
  }

  [[nodiscard]] std::string frame_of(const Player& client, pb::Request request) const {
    if (request.hello().job_token() == "$") request.mutable_hello()->set_job_token(last_token_);
    if (request.hello().session() == 1) request.mutable_hello()->set_session(client.session);
    std::string frame(frame_header_bytes, '\0');
    request.AppendToString(&frame);
    seal_frame(frame);
    return frame;
  }

  void send(Player& client, std::string_view bytes) {
    if (!client.socket || !client.connection->is_open()) connect(client);
    ::send(client.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  static bool receive(Player& client) {
    const std::span<char> space = client.replies.space();
    iovec data{space.data(), space.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t count = recvmsg(client.socket.get(), &header, 0);
    if (count <= 0) return false;
    client.replies.commit(count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
      client.received.emplace_back(descriptor);
    }
    return true;
  }

  void read_replies(Player& client) {
    while (client.socket && receive(client)) {
      while (const auto frame = client.replies.next()) {
        pb::Reply reply;
        require(reply.ParseFromArray(frame->data(), static_cast<int>(frame->size())), "a reply can be read");
        require(reply.body_case() != pb::Reply::BODY_NOT_SET, "a reply says something");
        require(reply.error().message().find('\x1b') == std::string::npos, "an error is safe to print");
        // Or the stand-in has fallen behind the daemon, and no input reaches a buffer's contents.
        require(static_cast<Cause>(reply.error().cause()) != Cause::driver ||
                    reply.error().message().find("clCreateBuffer") != std::string::npos,
                "the driver fails only where it is meant to");
        if (reply.has_welcome()) client.session = reply.welcome().session();
        if (reply.has_job()) last_token_ = reply.job().token();
      }
    }
  }

  void check_accounts() const {
    for (const Party* party : daemon_->core.ledger.tree().parties()) {
      for (const Account& account : party->accounts) {
        require(account.used <= account.charged, "what is used is charged");
        require(may_exceed_ || account.charged <= account.ceiling, "no ceiling is passed");
      }
    }
  }

  Policy policy_ = generous_policy();
  std::unique_ptr<Daemon> daemon_ = std::make_unique<Daemon>(policy_, journal::Contents{});
  std::array<Player, 4> clients_{{{.uid = 0}, {.uid = 0}, {.uid = limited_uid}, {.uid = guaranteed_uid}}};
  std::string last_token_;
  bool has_begun_ = false;
  bool may_exceed_ = false;
};

}  // namespace

void fuzz_requests(std::string_view input) {
  Conversation conversation;
  if (!parse_text(input, conversation)) return;
  Scene scene;
  for (const Conversation::Step& step : conversation.steps()) scene.play(step);
  scene.stop();
}

}  // namespace gb::fuzz
