// A guarantee that is made, or a budget that is lowered, while other users hold the memory.
#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The guarantee is always first_user's.
class OwedGuarantee : public Lab {
 protected:
  void SetUp() override {
    if (!allow_other_users()) GTEST_SKIP() << "only root can act as other users";
    launch.environment["GPUBUDGET_RECONNECT"] = "5m";
  }

  static std::string config(const std::string& budget, const std::string& guarantee) {
    return "budget = '" + budget + "'\n[user.61001]\nguarantee = '" + guarantee + "'";
  }
  [[nodiscard]] Child holding(const std::string& size) const {
    Child program = holder(outsider);
    EXPECT_EQ(program.ask("declare " + size), "ok");
    return program;
  }
  [[nodiscard]] Bytes owed() const {
    const pb::Snapshot now = status();
    const auto row = std::ranges::find(now.users(), first_user.uid, &pb::Snapshot::Account::id);
    return row != now.users().end() ? row->owed_bytes() : 0;
  }
  [[nodiscard]] bool comes_to_be_owed(Bytes bytes) const {
    return eventually([&] { return owed() == bytes; });
  }
};

TEST_F(OwedGuarantee, IsNeverGrantedOverTheBudgetAndStatusSaysWhatIsOwed) {
  start_configured("budget = '500M'");
  Child other = holding("450M");
  reload(config("500M", "450M"));
  EXPECT_EQ(owed(), 400 * mib);
  EXPECT_THAT(cli({"status"}).out, HasSubstr("owed"));

  Child owner = holder(first_user);
  ASSERT_THAT(owner.ask("declare 450M"), StartsWith("refused"));
  EXPECT_THAT(owner.ask("reserve 450M"), StartsWith("refused"));
  EXPECT_THAT(other.ask("declare 2M"), StartsWith("refused"));
  EXPECT_EQ(owner.ask("declare 50M"), "ok");
  EXPECT_EQ(used(), 500 * mib);

  other.ask("drop");
  EXPECT_EQ(owner.ask("declare 400M"), "ok");
  EXPECT_EQ(owed(), 0);
  EXPECT_THAT(cli({"status"}).out, Not(HasSubstr("owed")));
}

TEST_F(OwedGuarantee, IsFilledAsMemoryReturnsBeforeAnEarlierWaiterIsServed) {
  start_configured("budget = '500M'");
  Child first_to_free = holding("200M");
  Child last_to_free = holding("250M");
  Child waiter = holder(second_user);
  waiter.say("declare 100M 600000");
  ASSERT_TRUE(has_waiters(1));
  reload(config("500M", "300M"));
  EXPECT_EQ(owed(), 250 * mib);

  first_to_free.ask("drop");
  Child owner = holder(first_user);
  ASSERT_THAT(owner.ask("declare 252M"), StartsWith("refused"));
  EXPECT_EQ(owed(), 50 * mib);
  EXPECT_EQ(owner.ask("declare 250M"), "ok");
  EXPECT_THAT(status().waiters(), SizeIs(1));

  last_to_free.ask("drop");
  EXPECT_EQ(waiter.hear(), "ok");
  EXPECT_EQ(owed(), 0);
  EXPECT_EQ(device().available_bytes(), 100 * mib);
}

TEST_F(OwedGuarantee, CanBeWaitedForAndItsOwnerPassesAnEarlierWaiter) {
  start_configured("budget = '500M'");
  Child other = holding("450M");
  const Child bystander = holding("20M");
  Child waiter = holder(second_user);
  waiter.say("declare 100M 600000");
  ASSERT_TRUE(has_waiters(1));
  reload(config("500M", "400M"));
  Child owner = holder(first_user);
  owner.say("declare 400M 600000");
  ASSERT_TRUE(has_waiters(2)) << format_bytes(used()) << " are in use";

  other.ask("drop");
  EXPECT_EQ(owner.hear(), "ok");
  EXPECT_EQ(status().waiters().at(0).pid(), waiter.pid());
  EXPECT_EQ(used(), 420 * mib);
}

TEST_F(OwedGuarantee, ThatIsMadeBetweenTwoDaemonsIsOwedThroughEveryRestart) {
  start_configured("budget = '500M'");
  Child other = holding("450M");
  Child owner = holder(first_user);
  for (const int signal : {SIGTERM, SIGKILL}) {
    stop_daemon(signal);
    start_configured(config("500M", "450M"));
    ASSERT_THAT(owner.ask("declare 450M"), StartsWith("refused"));
    EXPECT_TRUE(comes_to_be_owed(400 * mib));
  }
  other.ask("drop");
  EXPECT_EQ(owner.ask("declare 450M 600000"), "ok");
  EXPECT_EQ(owed(), 0);
}

TEST_F(OwedGuarantee, IsWhatAnUnusedOneBecomesWhenTheBudgetIsLoweredUnderIt) {
  start_configured(config("500M", "200M"));
  Child other = holding("300M");
  reload(config("400M", "200M"));
  EXPECT_EQ(owed(), 100 * mib);
  Child owner = holder(first_user);
  ASSERT_THAT(owner.ask("declare 200M"), StartsWith("refused"));
  EXPECT_EQ(owner.ask("declare 100M"), "ok");
  EXPECT_EQ(used(), 400 * mib);

  reload(config("500M", "200M"));
  EXPECT_EQ(owed(), 0);
  EXPECT_EQ(owner.ask("declare 100M"), "ok");
}

}  // namespace
}  // namespace gb::test
