// A waiter that is stopped, as by Ctrl-Z, does not keep memory from the others.
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The parameter says how the waiter asks. Of the three programs, only one at a time can have its 60 MiB.
class StoppedWaiter : public Lab, public testing::WithParamInterface<std::string> {
 protected:
  StoppedWaiter() {
    start_daemon();
    EXPECT_EQ(owner.ask("declare 60M"), "ok");
  }

  // Queues it, queues `next` behind it, and stops it. It says "ok" when it has the memory.
  Child queue_and_stop(Millis wait) {
    Child waiter = start_waiting(std::to_string(wait));
    // The daemon need not notice a stop that comes within a few milliseconds of the request.
    pid_t pid = 0;
    EXPECT_TRUE(eventually([&] {
      const pb::Snapshot now = status();
      if (!now.waiters().empty() && now.waiters(0).waited_ms() >= 50) pid = now.waiters(0).pid();
      return pid != 0;
    }));
    next.say("declare 60M 600000");
    EXPECT_TRUE(has_waiters(2));
    waiter.suspend();
    EXPECT_TRUE(becomes_stopped(pid));
    return waiter;
  }
  [[nodiscard]] bool queue_becomes(int running, int stopped) const {
    return eventually([&] {
      const pb::Snapshot now = status();
      return now.waiters_size() == running + stopped &&
             std::ranges::count_if(now.waiters(), &pb::Snapshot::Waiter::stopped) == stopped;
    });
  }
  [[nodiscard]] bool next_is_served() {
    return eventually([&] { return next.has_spoken(); }) && next.hear() == "ok";
  }

  Child owner = holder();
  Child next = holder();

 private:
  [[nodiscard]] Child start_waiting(const std::string& wait_ms) const {
    if (GetParam() == "Run")
      return start(under({"--reserve", "60M", "--wait=" + wait_ms + "ms"}, {"sh", "-c", "echo ok; cat"}));
    const bool is_hooked = GetParam() == "Hooks";
    Child program = is_hooked ? guest({"--wait-alloc=" + wait_ms + "ms"}) : holder();
    program.say(is_hooked ? "buffer 60M" : "declare 60M " + wait_ms);
    return program;
  }
};
INSTANTIATE_TEST_SUITE_P(Through, StoppedWaiter, testing::Values("Library", "Hooks", "Run"),
                         [](const auto& way) { return way.param; });

TEST_P(StoppedWaiter, IsShownAsStoppedUntilItIsContinued) {
  const Child waiter = queue_and_stop(600'000);
  ASSERT_TRUE(queue_becomes(1, 1));
  EXPECT_THAT(cli({"status"}).out, HasSubstr("stopped"));
  waiter.resume();
  EXPECT_TRUE(queue_becomes(2, 0));
  EXPECT_THAT(cli({"status"}).out, Not(HasSubstr("stopped")));
}

TEST_P(StoppedWaiter, IsPassedWhenItsTurnComesAndIsServedAfterItIsContinued) {
  Child waiter = queue_and_stop(600'000);
  owner.ask("drop");
  ASSERT_TRUE(next_is_served());
  waiter.resume();
  ASSERT_TRUE(queue_becomes(1, 0));
  EXPECT_FALSE(waiter.has_spoken());
  next.ask("drop");
  EXPECT_EQ(waiter.hear(), "ok");
  EXPECT_THAT(waiter.finish(), ends(0));
  EXPECT_TRUE(becomes_empty());
}

TEST_P(StoppedWaiter, ThatWasPassedStillTimesOut) {
  Child waiter = queue_and_stop(5000);
  owner.ask("drop");
  ASSERT_TRUE(next_is_served());
  waiter.resume();
  const Outcome outcome = waiter.finish();
  EXPECT_THAT(outcome.out + outcome.err, HasSubstr("timed out"));
  EXPECT_THAT(status().waiters(), IsEmpty());
  EXPECT_TRUE(comes_to_hold(60 * mib, 0));
}

}  // namespace
}  // namespace gb::test
