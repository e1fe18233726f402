#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

using Sharing = Lab;

TEST_F(Sharing, TheSecondOfTwoJobsThatEachReserveSixtyPercentStartsWhenTheFirstEnds) {
  start_daemon();
  Child first = guest({"--reserve", "60%", "--wait"});
  EXPECT_EQ(first.ask("buffer 60M"), "ok");
  EXPECT_THAT(cli({"run", "--reserve", "60%", "--", "true"}), ends(75, "add --wait"));
  Child second = guest({"--reserve", "60%", "--wait"});
  second.say("buffer 60M");
  ASSERT_TRUE(has_waiters(1));
  EXPECT_FALSE(second.has_spoken());
  EXPECT_THAT(first.finish(), ends(0));
  EXPECT_EQ(second.hear(), "ok");
  EXPECT_THAT(second.finish(), ends(0));
}

TEST_F(Sharing, TenWaitersAreServedInOrderAndOneThatTimesOutOrIsInterruptedLeavesTheQueue) {
  start_daemon();
  Child blocker = holder();
  blocker.ask("declare 100M");
  std::vector<Child> waiters;
  waiters.reserve(10);
  for (int i = 0; i < 10; ++i) {
    waiters.push_back(start(under({"--reserve", "60M", "--wait"},
                                  {"sh", "-c", "echo $0 >>" + path("order"), std::to_string(i)})));
    ASSERT_TRUE(has_waiters(i + 1));
  }
  EXPECT_THAT(cli({"alloc", "2M", "--name", "a", "--wait=50ms"}), ends(75, "timed out"));
  waiters[3].signal(SIGINT);
  ASSERT_TRUE(has_waiters(9));
  blocker.ask("drop");
  for (Child& waiter : waiters) waiter.finish();
  EXPECT_EQ(read("order"), "0\n1\n2\n4\n5\n6\n7\n8\n9\n");
}

TEST_F(Sharing, AWaitOnATerminalShowsItsPlaceAndWhatItWaitsFor) {
  start_daemon();
  Child blocker = holder();
  blocker.ask("declare 100M");
  launch.environment["TERM"] = "xterm";
  EXPECT_THAT(
      start({"script", "-qec", program("gpubudget") + " run --reserve 20M --wait=100ms -- true", "/dev/null"})
          .finish()
          .out,
      HasSubstr("place 1 in the queue: 20.0 MiB on device 0, for room in the device's budget; test-holder "
                "has 100.0 MiB"));
}

TEST_F(Sharing, OneOfTwoJobsThatWaitForEachOtherGetsADeadlockErrorAndTheOtherFinishes) {
  start_daemon();
  Child a = guest({"--wait-alloc"});
  Child b = guest({"--wait-alloc"});
  a.ask("buffer 40M");
  b.ask("buffer 40M");
  a.say("buffer 40M");
  ASSERT_TRUE(has_waiters(1));
  EXPECT_EQ(b.ask("buffer 40M"), "-4");
  b.ask("release");
  EXPECT_EQ(a.hear(), "ok");
  EXPECT_THAT(b.finish(), ends(0, "deadlock"));
}

TEST_F(Sharing, AServerThatReservedItsPeakGetsItAfterNeighboursFilledTheCard) {
  start_daemon();
  Child server = guest({"--reserve", "40M"});
  server.ask("pid");
  Child neighbour = guest({});
  EXPECT_EQ(neighbour.ask("leak 2M"), "30 -4");
  EXPECT_EQ(server.ask("leak 10M"), "4 -4");
}

TEST_F(Sharing, ReleaseTakesBackOnlyWhatIsUnspent) {
  start_daemon();
  Child job = guest({"--reserve", "60M"});
  job.ask("buffer 20M");
  EXPECT_THAT(cli({"release", std::to_string(status().jobs(0).id())}).out, HasSubstr("released 40.0 MiB"));
  EXPECT_EQ(device().available_bytes(), 80 * mib);
  EXPECT_THAT(cli({"release", "999"}), ends(1, "no job 999"));
  EXPECT_THAT(cli({"release", "all"}), ends(64, "not a job's number"));
}

TEST_F(Sharing, AReloadAppliesAtOnceABadFileChangesNothingAndALoweredLimitOnlyStopsGrowth) {
  start_configured("budget = '100M'\n[defaults.job]\nlimit = '50%'");
  Child job = guest({});
  EXPECT_EQ(job.ask("buffer 30M"), "ok");
  EXPECT_EQ(guest({"--limit", "none"}).ask("total"), std::to_string(100 * mib));
  EXPECT_THAT(reload("budget = '100M'\n[defaults.job]\nlimt = '10%'"),
              HasSubstr("config.toml:3: unknown key 'limt'"));
  EXPECT_EQ(job.ask("buffer 2M"), "ok");
  reload("budget = '100M'\n[defaults.job]\nlimit = '10%'");
  EXPECT_EQ(job.ask("buffer 2M"), "-4");
  EXPECT_EQ(job.ask("total"), std::to_string(10 * mib));
  EXPECT_EQ(job.ask("touch"), "ok");

  Child waiter = start(under({"--reserve", "90M", "--wait"}, {"true"}));
  ASSERT_TRUE(has_waiters(1));
  reload("budget = '200M'");
  EXPECT_THAT(waiter.finish(), ends(0));
}

TEST_F(Sharing, FlagsWinOverTheFile) {
  start_configured("budget = '10M'\n[device.0]\nbudget = '20M'", {"--budget", "30M"});
  EXPECT_EQ(device().budget_bytes(), 30 * mib);
}

class SeveralUsers : public Lab {
 protected:
  void SetUp() override {
    if (!allow_other_users()) GTEST_SKIP() << "only root can act as other users";
  }
};

TEST_F(SeveralUsers, ShareTheirOwnLimitAndTheirGroupsAndLeaveAGuaranteeAlone) {
  start_configured(R"(budget = "100M"
    [defaults.user]
    limit = "70%"
    [user.61001]
    limit = "30M"
    [user.root]
    guarantee = "20M"
    [group.62000]
    shared_limit = "50M")");
  std::array<Child, 3> processes{holder(first_user), guest({}, first_user), holder(first_user)};
  EXPECT_EQ(processes[0].ask("create 20M"), "ok");
  EXPECT_EQ(processes[1].ask("buffer 10M"), "ok");
  EXPECT_THAT(processes[2].ask("declare 2M"), HasSubstr("over the limit of user 61001"));
  Child second = holder(second_user);
  EXPECT_THAT(second.ask("declare 22M"), HasSubstr("over the shared limit of group 62000"));
  EXPECT_EQ(second.ask("declare 20M"), "ok");
  Child third = holder(outsider);
  EXPECT_THAT(third.ask("declare 32M"), HasSubstr("over the device's budget"));
  EXPECT_EQ(third.ask("declare 30M"), "ok");
  must({"alloc", "20M", "--name", "guaranteed"});
  EXPECT_EQ(status().groups(0).used_bytes(), 50 * mib);
  EXPECT_THAT(cli({"status"}, outsider).out,
              AllOf(HasSubstr("Groups"), testing::ContainsRegex("61001 +30.0 MiB +0 B +30.0 MiB")));
}

TEST_F(SeveralUsers, CannotReadWriteFreeOrReleaseWhatIsAnothers) {
  start_daemon();
  must({"alloc", "2M", "--name", "secret"}, first_user);
  Child job = start(under({"--reserve", "60M"}, {"sh", "-c", "echo $GPUBUDGET_JOB; cat"}), first_user);
  const std::string token = job.hear();
  const std::string id = std::to_string(status().jobs(0).id());
  for (const Words& attempt : std::vector<Words>{{"get", "61001/secret", "-"},
                                                 {"sum", "61001/secret"},
                                                 {"put", "61001/secret", write("in", "x")},
                                                 {"free", "61001/secret"},
                                                 {"release", id}}) {
    EXPECT_THAT(cli(attempt, second_user), ends(77, "61001"));
  }
  EXPECT_THAT(cli({"free", "secret"}, second_user), ends(1, "no buffer named"));
  EXPECT_THAT(start({"env", "GPUBUDGET_JOB=" + token, program("gpubudget"), "alloc", "50M", "--name", "a"},
                    second_user)
                  .finish(),
              ends(75, "belongs to user 61001"));
  EXPECT_EQ(device().available_bytes(), 38 * mib);
  must({"free", "61001/secret"});
  must({"release", id});
}

TEST_F(SeveralUsers, MayReadAndWriteWhatIsSharedWithThemButNotFreeIt) {
  start_daemon();
  must({"alloc", "2", "--name", "team", "--share", "group:62000"}, first_user);
  must({"alloc", "2", "--name", "public", "--share", "all"}, first_user);
  must({"put", "61001/team", write("in", "hi")}, second_user);
  EXPECT_EQ(cli({"get", "team", "-"}, first_user).out, "hi");
  EXPECT_THAT(cli({"sum", "61001/team"}, outsider), ends(77));
  must({"sum", "61001/public"}, outsider);
  EXPECT_THAT(cli({"free", "61001/public"}, outsider), ends(77));
}

TEST_F(SeveralUsers, WhoMayNotConnectAreToldWhy) {
  start_configured("budget = '100M'\nallow_group = '62000'");
  must({"status"}, first_user);
  EXPECT_THAT(cli({"status"}, outsider), ends(77, "only members of group '62000'"));
  Child login = start({"sh", "-c", R"sh(eval "$($0 env --no-daemon quiet)"; exec $1)sh", program("gpubudget"),
                       program("test-guest")},
                      outsider);
  EXPECT_EQ(login.ask("buffer 2M"), "-4");
  EXPECT_THAT(login.finish(), ends(0, "only members of group"));
  std::filesystem::permissions(socket(), std::filesystem::perms::owner_all);
  EXPECT_THAT(cli({"status"}, first_user), ends(77, "not permitted to connect"));
}

TEST_F(SeveralUsers, RootInAContainerIsGovernedButIsNoAdmin) {
  const Words container{"unshare", "--pid", "--fork", "--mount-proc"};
  if (start(container + Words{"true"}).finish().code != 0)
    GTEST_SKIP() << "PID namespaces are not allowed here";
  start_daemon();
  must({"alloc", "2M", "--name", "a"}, first_user);
  EXPECT_THAT(start(container + Words{program("gpubudget"), "free", "61001/a"}).finish(), ends(77));
  EXPECT_EQ(start(container + under({"--limit", "20M"}, {program("test-guest")})).ask("leak 10M"), "2 -4");
}

}  // namespace
}  // namespace gb::test
