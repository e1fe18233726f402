// The client's session against a scripted daemon, for what a real one cannot be made to do on cue: die
// between two particular steps, or speak as 0.1 did.
#include "client/session/session.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include <google/protobuf/text_format.h>

#include "proto/wire/address.hpp"
#include "proto/wire/gpubudget.pb.h"
#include "tests/unit/throws.hpp"

namespace gb::test {
namespace {

// The test plays the daemon, one step at a time, while the client runs on another thread.
class ScriptedDaemon : public testing::Test {
 protected:
  static constexpr const char* release_0_1 = "welcome { session: 1 }";
  static constexpr const char* with_reclaim = "welcome { session: 1 capabilities: 'reclaim' }";
  static constexpr const char* no_such_buffer = "error { cause: 4 message: 'there is no buffer' }";

  ScriptedDaemon() {
    if (mkdtemp(directory_.data()) == nullptr) throw_errno("mkdtemp");
    const sockaddr_un address = socket_address(path());
    if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw_errno("bind");
    listen(listener_.get(), 0);
    const timeval deadline{.tv_sec = 60};  // only to end a test that has failed
    setsockopt(listener_.get(), SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof deadline);
  }
  ~ScriptedDaemon() override {
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  [[nodiscard]] std::string path() const { return directory_ + "/socket"; }

  pb::Request next_request() {
    std::uint32_t length = 0;
    read_fully(connection_.get(), std::as_writable_bytes(std::span(&length, 1)), "a length");
    std::string bytes(length, '\0');
    read_fully(connection_.get(), std::as_writable_bytes(std::span(bytes)), "a request");
    pb::Request request;
    if (length == 0 || !request.ParseFromString(bytes)) throw Error(Cause::failed, "no request came");
    return request;
  }
  void reply(const pb::Request& to, const std::string& text) {
    pb::Reply message;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
    message.set_id(to.id());
    std::string frame = std::string(frame_header_bytes, '\0') + message.SerializeAsString();
    seal_frame(frame);
    write_fully(connection_.get(), std::as_bytes(std::span(frame)), "a reply");
  }
  void greet(const std::string& welcome) {
    connection_ = Fd(accept(listener_.get(), nullptr, nullptr));
    reply(next_request(), welcome);
  }
  void crash() { connection_ = {}; }

  // As an observer, which needs no credit page and says no goodbye.
  ClientSession& open_session(const std::string& welcome) {
    auto opened =
        std::async(std::launch::async, [this] { session_.emplace(path(), message::Role::observer); });
    greet(welcome);
    opened.get();
    return session_.value();  // NOLINT(bugprone-unchecked-optional-access): it throws
  }
  static std::future<std::uint64_t> start_remove(ClientSession& session) {
    return std::async(std::launch::async, [&session] { return session.remove("name"); });
  }

 private:
  std::string directory_ = "/tmp/gpubudget-test-XXXXXX";
  Fd listener_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  Fd connection_;
  std::optional<ClientSession> session_;
};

TEST_F(ScriptedDaemon, AFreeThatIsRepeatedSaysNoSuchBufferIfNoDaemonFoundOne) {
  auto removed = start_remove(open_session(with_reclaim));
  EXPECT_TRUE(next_request().remove().progress());
  crash();
  greet(with_reclaim);
  reply(next_request(), no_such_buffer);
  EXPECT_THAT([&] { removed.get(); }, throws(Cause::not_found, "there is no buffer"));
}

TEST_F(ScriptedDaemon, AFreeThatIsRepeatedSucceedsIfAnEarlierDaemonFoundTheBuffer) {
  auto removed = start_remove(open_session(with_reclaim));
  reply(next_request(), "queued {}");
  crash();
  greet(with_reclaim);
  reply(next_request(), no_such_buffer);
  EXPECT_EQ(removed.get(), 0);
}

TEST_F(ScriptedDaemon, AFreeThatNeverReachedAnOldDaemonSaysNoSuchBuffer) {
  ClientSession& session = open_session(release_0_1);
  crash();
  auto removed = start_remove(session);
  greet(release_0_1);
  reply(next_request(), no_such_buffer);
  EXPECT_THAT([&] { removed.get(); }, throws(Cause::not_found, "there is no buffer"));
}

TEST_F(ScriptedDaemon, AFreeThatAnOldDaemonMayHaveCarriedOutSucceeds) {
  auto removed = start_remove(open_session(release_0_1));
  EXPECT_FALSE(next_request().remove().progress());
  crash();
  greet(with_reclaim);
  reply(next_request(), no_such_buffer);
  EXPECT_EQ(removed.get(), 0);
}

TEST_F(ScriptedDaemon, ClientsApplyTheDaemonsCostRuleOrElseThatOfTheFirstRelease) {
  const ClientSession& session = open_session(
      "welcome { devices { index: 0 vendor_id: 0x10de cost_rule { granule_bytes: 65536 } } "
      "devices { index: 1 vendor_id: 0x10de } devices { index: 2 } devices { index: 3 type: 2 } "
      "devices { index: 4 cost_rule { granule_bytes: 8 packed_bytes: 64 } } }");
  EXPECT_EQ(session.device(0)->cost(1001), 64 * kib);
  EXPECT_EQ(session.device(1)->cost(1001), kib);
  EXPECT_EQ(session.device(1)->cost(3 * mib), 4 * mib);
  EXPECT_EQ(session.device(2)->cost(1001), 4 * kib);
  EXPECT_EQ(session.device(3)->cost(1001), 1001);
  EXPECT_EQ(session.device(4)->cost(1), 4 * kib);  // its rule makes no sense
}

TEST_F(ScriptedDaemon, ThatAnswersProbesIsWaitedForHoweverSlowTheRequestIs) {
  ClientSession& session = open_session(release_0_1);
  auto sum = std::async(std::launch::async, [&] { return session.call(message::Checksum{1}).value; });
  const pb::Request slow = next_request();
  for (const Millis began = steady_millis(); steady_millis() - began <= max_silence;) {
    const pb::Request probe = next_request();
    EXPECT_EQ(probe.body_case(), pb::Request::BODY_NOT_SET);
    reply(probe, "error { cause: 10 }");
  }
  reply(slow, "number { value: 42 }");
  EXPECT_EQ(sum.get(), 42);
}

TEST_F(ScriptedDaemon, WhoseBacklogIsFullDoesNotHoldAConnectForEver) {
  const Channel fills_the_backlog(path());
  EXPECT_THAT([&] { const Channel blocked(path()); }, throws(Cause::no_daemon, "does not answer"));
}

TEST_F(ScriptedDaemon, ThatIsSilentIsGivenUpOnEvenIfSignalsKeepInterruptingTheWait) {
  struct sigaction ignore{};
  ignore.sa_handler = [](int) {};
  struct sigaction before{};
  sigaction(SIGUSR1, &ignore, &before);
  Channel channel(path());
  {
    const std::jthread profiler([victim = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20)))
        pthread_kill(victim, SIGUSR1);
    });
    EXPECT_THAT([&] { (void)channel.ask(message::Hello{}, {.timeout = 1500}); },
                throws(Cause::no_daemon, "does not answer"));
  }
  sigaction(SIGUSR1, &before, nullptr);
}

TEST(Resuming, ListsTheReservationsThatAreLiveAsTheyWereGranted) {
  Holdings holdings;
  holdings.add_claim(0, {.handle = 1, .device = 2, .size = 30}, true);
  holdings.add_claim(0, {.handle = 2, .size = 40}, false);
  holdings.add_claim(0, {.handle = 3, .size = 50}, true);
  holdings.drop_handle(3);
  EXPECT_THAT(holdings.begin_epoch(CreditPage{}).reservations,
              testing::ElementsAre(testing::FieldsAre(1, 2, 30, false)));
}

TEST(Resuming, FitsInOneRequestHoweverMuchIsHeld) {
  Holdings holdings;
  for (DeviceIndex device = 0; device < max_devices; ++device) holdings.add_spent(0, device, unlimited);
  for (std::uint64_t i = 0; i < 10'000; ++i)
    holdings.add_claim(0, {.handle = unlimited - i, .device = max_devices - 1, .size = unlimited}, true);
  std::string frame(frame_header_bytes, '\0');
  protozero::pbf_writer writer(frame);
  writer.add_uint64(1, unlimited);
  codec::put(writer, message::Resume::tag, holdings.begin_epoch(CreditPage{}));
  EXPECT_LE(frame.size(), max_request_bytes);
}

TEST(Resuming, CarriesUnspentCreditAndManagedMemoryToTheNewPage) {
  CreditPage old{};
  CreditPage page{};
  old.lines[1].deposit(100);
  old.lines[1].add_managed(30);
  page.lines[1].add_managed(5);  // by another thread, since the new page was mapped
  Holdings().carry_over(old, page);
  EXPECT_EQ(page.lines[1].unspent(), 100);
  EXPECT_EQ(page.lines[1].managed(), 35);
}

}  // namespace
}  // namespace gb::test
