#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// Two GPUs of 4 GiB, whose driver says what the test tells it to.
class Unmanaged : public Lab {
 protected:
  Unmanaged() {
    use_fake_opencl();
    use_fake_nvml();
    start_daemon({"--headroom", "0", "--context-idle", "0", "--device", "0"});
  }

  [[nodiscard]] bool driver_says(const std::string& lines, Bytes unmanaged_mib) const {
    write("use", lines);
    return eventually([&] { return device().unmanaged_bytes() == unmanaged_mib * mib; });
  }
};

TEST_F(Unmanaged, AStrangerIsListedAndLowersWhatIsGrantedThoughAGovernedProgramsBuffersAreUntouched) {
  Child governed = guest({});
  governed.ask("buffer 1024M");
  const Child stranger = start({"sleep", "600"});
  ASSERT_TRUE(driver_says(governed.ask("pid") + " 300\n" + std::to_string(stranger.pid()) + " 2500", 2500));
  const pb::Snapshot now = status();
  EXPECT_EQ(now.devices(0).available_bytes(), 572 * mib);
  EXPECT_EQ(now.unmanaged().at(0).pid(), stranger.pid());
  EXPECT_EQ(now.unmanaged().at(0).command(), "sleep");
  EXPECT_THAT(
      cli({"run", "--reserve", "600M", "--", "true"}),
      ends(75, "held by unmanaged use by sleep (pid " + std::to_string(stranger.pid()) + ") 2.4 GiB"));

  Child waiter = start(under({"--reserve", "600M", "--wait"}, {"true"}));
  ASSERT_TRUE(has_waiters(1));
  EXPECT_EQ(status().waiters(0).blocked_by(), "memory");
  write("use", "");
  EXPECT_THAT(waiter.finish(), ends(0));
}

TEST_F(Unmanaged, TheFirstClientAfterARestIsNotGivenWhatAStrangerHasTakenMeanwhile) {
  std::this_thread::sleep_for(std::chrono::milliseconds(500));  // to ask whether it rests would wake it
  write("use", "1 4000");
  EXPECT_THAT(cli({"run", "--reserve", "600M", "--", "true"}), ends(75, "held by unmanaged use"));
}

TEST_F(Unmanaged, AHoldersContextIsItsOverheadAndIsOutsideItsLimit) {
  Child governed = guest({"--limit", "200M"});
  governed.ask("buffer 100M");
  ASSERT_TRUE(driver_says(governed.ask("pid") + " 600", 500));
  EXPECT_EQ(status().holders().at(0).overhead_bytes(), 500 * mib);
  EXPECT_THAT(status().unmanaged(), IsEmpty());
  EXPECT_EQ(governed.ask("buffer 100M"), "ok");
}

TEST_F(Unmanaged, AProgramDoesNotWaitForItsOwnContextToGo) {
  Child governed = guest({"--wait-alloc"});
  for (int i = 0; i < 3; ++i) governed.ask("buffer 1000M");
  ASSERT_TRUE(driver_says(governed.ask("pid") + " 3500", 500));
  EXPECT_EQ(governed.ask("buffer 700M"), "-4");
  EXPECT_THAT(governed.finish(), ends(0, "deadlock"));
}

using NoMeter = Lab;

TEST_F(NoMeter, ReportsSaySoAndTheBudgetAloneApplies) {
  use_fake_opencl();
  start_daemon({"--budget", "100M", "--context-idle", "0"});
  EXPECT_FALSE(device().has_unmanaged_bytes());
  EXPECT_EQ(device().available_bytes(), 100 * mib);
  EXPECT_THAT(cli({"status"}).out, HasSubstr("unmanaged use is not known"));
}

}  // namespace
}  // namespace gb::test
