// A daemon that is stopped keeps its socket open and answers nothing. Every client must still come to an end.
#include <csignal>
#include <gpubudget/gpubudget.hpp>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class SilentDaemon : public Lab {
 protected:
  static constexpr const char* complaint = "the daemon does not answer";
  SilentDaemon() { start_daemon(); }
};

TEST_F(SilentDaemon, EndsCommandsThatWaitAndCommandsThatStart) {
  must({"alloc", "80M", "--name", "a"});
  Child endless = start(under({"--reserve", "50M", "--wait"}, {"true"}));
  Child timed = start({program("gpubudget"), "alloc", "50M", "--name", "b", "--wait=1h"});
  ASSERT_TRUE(has_waiters(2));
  daemon().signal(SIGSTOP);
  Child newcomer = start(under({"--reserve", "2M", "--wait=2s"}, {"true"}));
  Child observer = start({program("gpubudget"), "status"});
  for (Child* child : {&endless, &timed, &newcomer, &observer})
    EXPECT_THAT(child->finish(), ends(69, complaint));
  daemon().signal(SIGCONT);
  EXPECT_TRUE(has_waiters(0));
}

TEST_F(SilentDaemon, LetsAFinishedJobsRunExitAsItsCommandDid) {
  Child job = start(under({"--limit", "10M"}, {"sh", "-c", "echo started; read -r _; exit 7"}));
  job.hear();
  daemon().signal(SIGSTOP);
  EXPECT_THAT(job.finish(), ends(7, complaint));
  daemon().signal(SIGCONT);
  EXPECT_TRUE(becomes_empty());
}

TEST_F(SilentDaemon, FailsAGovernedAllocationWhoseLateGrantIsThenGivenBack) {
  Child job = guest({});
  EXPECT_EQ(job.ask("buffer 2M"), "ok");
  daemon().signal(SIGSTOP);
  EXPECT_EQ(job.ask("buffer 60M"), "-4");
  EXPECT_THAT(job.errors(), HasSubstr(complaint));
  daemon().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return used() == 2 * mib; }));
  EXPECT_EQ(job.ask("buffer 98M"), "ok");
}

TEST_F(SilentDaemon, FailsAReservationWhoseLateGrantIsThenGivenBack) {
  const gpubudget::Client client(socket());
  daemon().signal(SIGSTOP);
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_THAT([&] { (void)client.reserve(60 * mib); },
                testing::ThrowsMessage<std::exception>(HasSubstr(complaint)));
  }
  daemon().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return device().reserved_bytes() == 0; }));
  EXPECT_TRUE(client.reserve(100 * mib));
}

TEST_F(SilentDaemon, EndsATransferThatIsUnderWay) {
  const gpubudget::Buffer buffer = gpubudget::Client(socket()).create(90 * mib).value();
  const auto stop_the_daemon = [](void* child, std::uint64_t, void*, std::size_t) {
    static_cast<Child*>(child)->signal(SIGSTOP);
    return 0;
  };
  EXPECT_EQ(gpubudget_buffer_write_in_place(buffer.get(), 0, 90 * mib, stop_the_daemon, &daemon()),
            GPUBUDGET_NO_DAEMON);
  EXPECT_THAT(gpubudget_last_message(), HasSubstr(complaint));
}

TEST_F(SilentDaemon, IsRiddenOutByAWaiterForAsLongAsARestartWouldBe) {
  launch.environment["GPUBUDGET_RECONNECT"] = "5m";
  must({"alloc", "80M", "--name", "a"});
  Child waiter = start(under({"--reserve", "50M", "--wait"}, {"true"}));
  ASSERT_TRUE(has_waiters(1));
  daemon().signal(SIGSTOP);
  EXPECT_THAT(cli({"status"}), ends(69, complaint));  // so the usual time has passed
  daemon().signal(SIGCONT);
  must({"free", "a"});
  EXPECT_THAT(waiter.finish(), ends(0));
}

}  // namespace
}  // namespace gb::test
