#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// Two GPUs, of which the first has whatever trouble the test gives it.
class Health : public Lab {
 protected:
  Health() {
    use_fake_opencl();
    use_fake_nvml();
  }

  void start_with(const std::string& context_idle) {
    start_daemon({"--budget", "100M", "--driver-timeout", "1s", "--context-idle", context_idle});
  }
  [[nodiscard]] bool has_fault(const std::string& fault) const {
    return eventually([&] { return device(0).fault() == fault; });
  }
  void expect_only_the_first_to_fail(const std::string& reason) {
    Child program = holder();
    EXPECT_THAT(program.ask("declare 2M 0 0"), HasSubstr("device 0 (Fake GPU) is out of service: " + reason));
    EXPECT_EQ(program.ask("declare 100M"), "ok");
    EXPECT_EQ(device(0).available_bytes(), 0);
    EXPECT_EQ(device(1).used_bytes(), 100 * mib);
    EXPECT_THAT(cli({"status"}).out, HasSubstr("OUT OF SERVICE: " + reason));
  }

  const std::string hangs = "a driver call has not returned in 1s";
  const std::string lost = "the driver says that it is lost";
};

TEST_F(Health, ACallThatHangsFailsItsRequestAndThoseWaitingAndTheDeviceReturnsWithIt) {
  start_with("0");
  Child owner = holder();
  owner.ask("declare 60M 0 0");
  Child waiter = holder();
  waiter.say("declare 60M 600000 0");
  ASSERT_TRUE(has_waiters(1));
  write("trouble", "opencl-hangs");
  EXPECT_THAT(owner.ask("create 8M 0 0"), HasSubstr(hangs));
  EXPECT_THAT(waiter.hear(), HasSubstr(hangs));
  expect_only_the_first_to_fail(hangs);

  write("trouble", "");
  EXPECT_TRUE(has_fault(""));
  EXPECT_EQ(used(), 60 * mib);
  EXPECT_EQ(owner.ask("declare 40M 0 0"), "ok");
}

TEST_F(Health, TheDaemonStartsAndStopsThoughADriverHangs) {
  write("trouble", "opencl-hangs");
  start_with("10m");
  EXPECT_TRUE(has_fault(hangs));
  expect_only_the_first_to_fail(hangs);
}

TEST_F(Health, AReadingThatHangsOrFindsTheDeviceLostTakesItOutOfService) {
  start_with("0");
  for (const auto& [trouble, fault] : {std::pair{"nvml-hangs", hangs}, {"nvml-lost", lost}}) {
    write("trouble", trouble);
    ASSERT_TRUE(has_fault(fault));
    expect_only_the_first_to_fail(fault);
    write("trouble", "");
    ASSERT_TRUE(has_fault(""));
  }
}

TEST_F(Health, ADeviceThatIsUnavailableAfterAnErrorIsLost) {
  start_with("0");
  write("trouble", "opencl-lost");
  EXPECT_THAT(cli({"alloc", "2M", "--name", "a", "--device", "0"}), ends(1));
  ASSERT_TRUE(has_fault(lost));
  expect_only_the_first_to_fail(lost);
}

}  // namespace
}  // namespace gb::test
