// Clients that misbehave on the wire, against the test's own daemon.
#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "client/session/session.hpp"
#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"
#include "tests/unit/throws.hpp"

namespace gb::test {
namespace {

using message::Role;
using Protocol = Lab;

bool send_raw(const Channel& channel, const std::string& bytes) {
  return send(channel.socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL) >= 0;
}

bool is_hung_up(const Channel& channel) {
  pollfd entry{.fd = channel.socket(), .events = POLLRDHUP};
  return poll(&entry, 1, 0) > 0;
}

TEST_F(Protocol, RubbishCostsOnlyItsOwnConnection) {
  start_daemon();
  Child bystander = holder();
  bystander.ask("create 10M");
  const Channel half_a_frame(socket());
  send_raw(half_a_frame, std::string("\x10\0\0\0ab", 6));
  for (const auto& row : std::vector<std::pair<std::string, std::string>>{
           {"\xff\xff\xff\xff", "over the limit"},
           {"GET / HTTP/1.1\r\n\r\n", "over the limit"},
           {std::string("\3\0\0\0\xff\xff\xff", 7), "not a request"},
           {std::string(4, '\0'), "must be a hello"}}) {
    Channel channel(socket());
    send_raw(channel, row.first);
    EXPECT_THAT([&] { (void)channel.receive<message::Done>(); }, throws(Cause::invalid, row.second));
    EXPECT_TRUE(eventually([&] { return is_hung_up(channel); }));
  }
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Channel channel(socket());
    (void)channel.ask(message::Hello{.role = Role::holder});
    send_raw(channel, std::string("\x0c\0\0\0", 4) + noise(12, seed));
  }
  EXPECT_EQ(bystander.ask("available"), "90M");
}

TEST_F(Protocol, AnUnknownRequestOrABadHandleIsAnErrorAndTheConnectionGoesOn) {
  start_daemon();
  ClientSession owner(socket(), Role::holder);
  const message::Claim buffer = owner.call(message::Allocate{.demand = {.size = {2 * mib}}});
  ClientSession session(socket(), Role::holder);
  EXPECT_THAT([&] { session.call(message::Bare<999, message::Done>{}); },
              throws(Cause::unsupported, "does not know"));
  EXPECT_THAT([&] { session.call(message::Close{buffer.handle}); },
              throws(Cause::not_found, "not this session's"));
  EXPECT_THAT([&] { session.call(message::Available{4'000'000'000}); },
              throws(Cause::invalid, "does not manage"));
  EXPECT_THAT([&] { owner.call(message::Transfer{.handle = buffer.handle, .size = 1}); },
              throws(Cause::invalid, "window"));
  owner.borrow()->window();
  EXPECT_THAT(
      [&] { owner.call(message::Transfer{.handle = buffer.handle, .window_offset = unlimited, .size = 2}); },
      throws(Cause::invalid, "window"));
  EXPECT_THAT([&] { owner.call(message::Transfer{.handle = buffer.handle, .offset = unlimited, .size = 2}); },
              throws(Cause::invalid, "do not fit"));
  EXPECT_EQ(used(), 2 * mib);
  owner.call(message::Close{buffer.handle});
  EXPECT_THAT([&] { owner.call(message::Close{buffer.handle}); }, throws(Cause::not_found, "already closed"));
  EXPECT_EQ(used(), 0);
}

TEST_F(Protocol, AClientThatNeverReadsIsDropped) {
  start_daemon();
  Channel channel(socket());
  (void)channel.ask(message::Hello{});
  for (int i = 0; i < 200'000 && !is_hung_up(channel); ++i) channel.send(message::Report{});
  EXPECT_TRUE(
      eventually([&] { return daemon().errors().find("does not read its replies") != std::string::npos; }));
  EXPECT_TRUE(is_hung_up(channel));
  EXPECT_EQ(used(), 0);
}

TEST_F(Protocol, ScribblingOnTheCreditPageReturnsNoMoreThanWasGranted) {
  start_daemon();
  Child bystander = holder();
  bystander.ask("declare 30M");
  ClientSession session(socket(), Role::holder);
  session.call(message::Spend{.demand = {.size = {10 * mib}}});
  std::memset(static_cast<void*>(&session.page()), 0xff, sizeof(CreditPage));
  EXPECT_EQ(used(), 30 * mib);
  EXPECT_EQ(device().available_bytes(), 70 * mib);
  EXPECT_LE(device().peak_bytes(), 100 * mib);
}

TEST_F(Protocol, EachUsersBoundsHoldAndComeBack) {
  start_configured("budget = '100M'\n[bounds]\nconnections = 4\nbuffers = 2\nnames = 1\nwaiters = 1");
  Child a = holder();
  must({"alloc", "2M", "--name", "a"});
  EXPECT_THAT(cli({"alloc", "2M", "--name", "b"}), ends(75, "too many names"));
  EXPECT_EQ(a.ask("create 60M"), "ok");
  EXPECT_THAT(a.ask("create 2M"), HasSubstr("too many buffers"));
  const Child waiter = holder();
  waiter.say("declare 60M 60000");
  ASSERT_TRUE(has_waiters(1));
  EXPECT_THAT(cli({"run", "--reserve", "60M", "--wait", "--", "true"}), ends(75, "too many waiters"));
  {
    const Channel third(socket());
    const Channel fourth(socket());
    EXPECT_TRUE(
        eventually([&] { return cli({"status"}).err.find("too many connections") != std::string::npos; }));
  }
  EXPECT_TRUE(eventually([&] { return cli({"status"}).code == 0; }));
}

TEST_F(Protocol, DescriptorsThatAreLeftUnreadCountAgainstTheirUser) {
  start_configured("budget = '100M'\n[bounds]\ndescriptors = 12");
  {
    Channel channel(socket());
    (void)channel.ask(message::Hello{.role = Role::holder});
    const Mapping page = Mapping::shared(channel.take_descriptor(), credit_page_bytes);
    EXPECT_TRUE(eventually([&] {
      for (int i = 0; i < 4; ++i) channel.send(message::OpenWindow{});
      return cli({"status"}).err.find("too many descriptors") != std::string::npos;
    }));
  }
  EXPECT_TRUE(eventually([&] { return cli({"status"}).code == 0; }));
}

}  // namespace
}  // namespace gb::test
