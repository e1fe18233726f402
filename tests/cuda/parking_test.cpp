// Who is parked, for whom, and that they come back as they were.
#include <csignal>
#include <fstream>

#include "proto/model/text.hpp"
#include "tests/cuda/parking_lab.hpp"
#include "tests/support/cgroup.hpp"

namespace gb::test {
namespace {

class ParkingOnEitherDriver : public ParkingLab, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    const bool is_fake = GetParam() == std::string_view("fake");
    if (!is_fake && access("/dev/nvidiactl", F_OK) != 0) GTEST_SKIP() << "no NVIDIA GPU";
    if (is_fake) use_fake_gpu();
    start_parking();
    if (!is_fake) launch.environment["CUDA_VISIBLE_DEVICES"] = "GPU-" + device().uuid();
  }
};
INSTANTIATE_TEST_SUITE_P(On, ParkingOnEitherDriver, either_driver(), driver_name);

TEST_P(ParkingOnEitherDriver, AnIdleJobMakesRoomForANewcomerAndComesBackWithItsContents) {
  Child notebook = idle("notebook", "80M");
  Child newcomer = holding("newcomer", "60M");
  EXPECT_EQ(job("notebook").state(), "parked");
  EXPECT_EQ(job("notebook").parked_bytes(), 80 * mib);
  EXPECT_EQ(device().parked_bytes(), 80 * mib);
  EXPECT_EQ(used(), 60 * mib);
  EXPECT_THAT(cli({"status"}).out, AllOf(HasSubstr("parked on the host 80.0 MiB"),
                                         testing::ContainsRegex("notebook.* parked +80.0 MiB")));

  ASSERT_EQ(newcomer.ask("train a"), "ok");
  notebook.say("check a");
  EXPECT_TRUE(logs(notebook, "this job is parked, and waits to wake: it needs 80.0 MiB on device"));
  EXPECT_TRUE(has_waiters(1));
  EXPECT_FALSE(notebook.has_spoken());

  EXPECT_EQ(newcomer.ask("stop"), "ok");
  EXPECT_THAT(newcomer.finish(), ends(0));
  EXPECT_EQ(notebook.hear(), "ok");
  EXPECT_TRUE(becomes("notebook", "running"));
  EXPECT_EQ(device().parked_bytes(), 0U);
  follow(notebook, {{"step a", 80}, {"check a", 80}, {"free a", 0}});
  EXPECT_THAT(notebook.finish(), ends(0));
  EXPECT_TRUE(becomes_empty());
  EXPECT_THAT(cli({"refusals"}).out, HasSubstr("nothing has been refused"));

  pb::History past;
  ASSERT_TRUE(eventually(
      [&] { return (past = parse<pb::History>(cli({"history", "--json"}).out)).jobs_size() == 2; }));
  EXPECT_EQ(past.jobs(0).parkings(), 0U);
  EXPECT_EQ(past.jobs(1).parkings(), 1U);
  EXPECT_GT(past.jobs(1).parked_seconds(), 0);
  EXPECT_THAT(cli({"history"}).out, HasSubstr("(1x)"));
}

TEST_P(ParkingOnEitherDriver, AParkedProgramNoticesItsNextCallHoweverItFoundTheFunction) {
  for (const char* route : {"linked", "dlsym", "lookup-1", "lookup-2"}) {
    SCOPED_TRACE(route);
    launch.environment["GUEST_ROUTE"] = route;
    Child program = holding(route, "20M");
    // One function that it has called before, one that it has not, and one that has a hook.
    for (const char* command : {"step a", "check a", "alloc b 2M"}) {
      must({"park", id(route)});
      ASSERT_EQ(used(), 0U);
      EXPECT_EQ(program.ask(command), "ok");
    }
    EXPECT_THAT(program.finish(), ends(0));
  }
}

TEST_P(ParkingOnEitherDriver, AFrameworksPollingDoesNotWakeItsJob) {
  for (const char* route : {"linked", "lookup-2"}) {
    SCOPED_TRACE(route);
    launch.environment["GUEST_ROUTE"] = route;
    Child program = holding(route, "20M");
    ASSERT_EQ(program.ask("check a"), "ok");
    ASSERT_EQ(program.ask("poll"), "ok");
    must({"park", id(route)});
    EXPECT_EQ(program.ask("poll"), "ok");
    EXPECT_EQ(job(route).state(), "parked");
    EXPECT_EQ(program.ask("check a"), "ok");
  }
}

TEST_P(ParkingOnEitherDriver, AJobThatWaitsForMemoryAndIsParkedByHandStaysSo) {
  Child other = holding("other", "60M", {"--reserve", "60M"});
  Child grower = holding("grower", "20M", {"--wait-alloc"});
  grower.say("alloc b 30M");
  ASSERT_TRUE(has_waiters(1));
  EXPECT_THAT(cli({"park", id("grower")}).out, HasSubstr("brings it back"));
  other.finish();
  EXPECT_EQ(job("grower").state(), "parked");
  must({"wake", id("grower")});
  EXPECT_EQ(grower.hear(), "ok");
  EXPECT_EQ(grower.ask("check a"), "ok");
}

TEST_P(ParkingOnEitherDriver, ABusyJobOfLowPriorityGivesWayAndGoesOnByItself) {
  Child soaker = training("soaker", "80M", {"--priority", "low"});
  Child urgent = asker();
  for (int round = 0; round < 3; ++round) {
    // From the second round on the soaker has only just woken, and the allocation waits until it has had its
    // time.
    ASSERT_EQ(urgent.ask("alloc a 60M"), "ok");
    ASSERT_EQ(urgent.ask("fill a"), "ok");
    EXPECT_EQ(job("soaker").state(), "parked");
    ASSERT_EQ(urgent.ask("free a"), "ok");
    ASSERT_TRUE(becomes("soaker", "running"));
  }
  EXPECT_EQ(soaker.ask("stop"), "ok");
  EXPECT_EQ(soaker.ask("check a"), "ok");
}

TEST_P(ParkingOnEitherDriver, TwoJobsThatGrowIntoADeadlockBothFinish) {
  stop_daemon(SIGTERM);
  start_parking({"--park", "4G"});
  Child first = holding("first", "40M", {"--wait-alloc"});
  Child second = holding("second", "40M", {"--wait-alloc"});
  first.say("alloc b 30M");
  ASSERT_TRUE(has_waiters(1));
  second.say("alloc b 30M");
  EXPECT_EQ(first.hear(), "ok");
  EXPECT_EQ(job("second").state(), "parked");
  EXPECT_THAT(daemon().errors(), HasSubstr("why=deadlock"));
  EXPECT_THAT(first.finish(), ends(0));
  EXPECT_EQ(second.hear(), "ok");
  follow(second, {{"check a", 70}});
}

TEST_P(ParkingOnEitherDriver, AJobThatSeemedIdleAndWasNotIsStillParkedForADeadlock) {
  Child second = holding("second", "60M", {"--wait-alloc"});
  Child first = idle("first", "30M", {"--wait-alloc"});
  ASSERT_EQ(first.ask("step a"), "ok");  // the daemon learns of this only when it tries to park it
  second.say("alloc b 30M");
  ASSERT_TRUE(eventually([&] {
    return second.has_spoken() || (status().waiters_size() == 1 && job("first").state() == "running");
  }));
  first.say("alloc b 30M");
  EXPECT_EQ(second.hear(), "ok");
  second.finish();
  EXPECT_EQ(first.hear(), "ok");
}

TEST_P(ParkingOnEitherDriver, ABusyJobThatIsParkedByHandStaysSoUntilItIsWoken) {
  Child trainer = training("trainer", "20M");
  const std::string number = id("trainer");
  for (int round = 0; round < 50; ++round) {
    // On a crowded machine it may have made no call meanwhile, and then it is not held.
    const Outcome parked = cli({"park", number});
    ASSERT_THAT(parked, testing::AnyOf(ends(0), ends(1, "it has woken again")));
    if (parked.out.find("`gpubudget wake " + number + "` brings it back") != std::string::npos) {
      EXPECT_EQ(job("trainer").state(), "parked");
    }
    EXPECT_EQ(cli({"wake", number}).out, "job " + number + " is running\n");
  }
  EXPECT_EQ(trainer.ask("stop"), "ok");
  EXPECT_THAT(trainer.errors(), Not(HasSubstr("warning")));
}

class Parking : public ParkingLab {
 protected:
  void SetUp() override { use_fake_gpu(); }

  // Whatever is started from here on has that program's environment.
  void enter_job_of(Child& program) {
    std::string variables;
    std::getline(std::ifstream("/proc/" + program.ask("pid") + "/environ"), variables, '\1');
    for (const std::string_view each : split(variables, '\0')) {
      if (const std::size_t equals = each.find('='); equals != std::string_view::npos)
        launch.environment[std::string(each.substr(0, equals))] = each.substr(equals + 1);
    }
  }

  // Nobody is parked for it, and `status` says why.
  void expect_spared(Child& program, const std::string& why) {
    ASSERT_TRUE(becomes_idle("spared"));
    EXPECT_THAT(job("spared").unparkable(), HasSubstr(why));
    EXPECT_THAT(cli({"status"}).out, AllOf(HasSubstr("Not parkable"), HasSubstr(why)));
    EXPECT_EQ(asker().ask("alloc a 60M"), refused);
    EXPECT_FALSE(has_begun("lock"));
    EXPECT_THAT(program.finish(), ends(0));
  }
};

TEST_F(Parking, IsOffUnlessTheHostsMemoryIsGivenForIt) {
  start_parking({});
  Child early = holding("spared", "80M");
  EXPECT_EQ(early.ask("look-up cuLaunchKernel"), "driver");
  EXPECT_FALSE(job("spared").has_unparkable());
  EXPECT_THAT(cli({"park", id("spared")}), ends(1, "parking is off"));

  stop_daemon(SIGTERM);
  start_parking();
  EXPECT_EQ(asker().ask("look-up cuLaunchKernel"), "hook");
  expect_spared(early, "began while parking was off");
}

TEST_F(Parking, NobodyIsParkedUnlessTheWholePlanGivesEnough) {
  start_parking();
  Child busy = training("busy", "50M");
  Child small = idle("small", "20M");
  EXPECT_EQ(asker().ask("alloc a 60M"), refused);
  EXPECT_FALSE(has_begun("lock"));
  EXPECT_EQ(job("busy").idle_seconds(), 0U);
}

TEST_F(Parking, TheLongestIdleGoesFirstThenLowPrioritiesAndNobodyNeedlessly) {
  start_parking();
  Child low = training("low", "30M", {"--priority", "low"});
  Child older = idle("older", "30M");
  Child newer = idle("newer", "30M");
  const auto states = [&] {
    return job("older").state() + " " + job("newer").state() + " " + job("low").state();
  };
  Child grower = asker();
  ASSERT_EQ(grower.ask("alloc a 30M"), "ok");
  EXPECT_EQ(states(), "parked running running");
  ASSERT_EQ(grower.ask("alloc b 30M"), "ok");
  EXPECT_EQ(states(), "parked parked running");
  ASSERT_EQ(grower.ask("alloc c 30M"), "ok");
  EXPECT_EQ(states(), "parked parked parked");
}

TEST_F(Parking, WakingMayParkSomebodyElse) {
  start_parking();
  Child first = idle("first", "80M");
  Child second = idle("second", "60M");
  EXPECT_EQ(first.ask("check a"), "ok");
  EXPECT_EQ(job("second").state(), "parked");
  EXPECT_EQ(second.ask("check a"), "ok");
  EXPECT_EQ(job("first").state(), "parked");
}

TEST_F(Parking, ALowJobWakesPastAWaiterAndIsParkedAgainWhenThatCanStart) {
  start_parking({"--park", "4G"});
  Child busy = training("busy", "50M");
  Child low = holding("low", "40M", {"--priority", "low"});
  must({"park", id("low")});
  Child large = start(under({"--reserve", "70M", "--wait"}, {"sh", "-c", "echo started; exec cat"}));
  ASSERT_TRUE(has_waiters(1));
  EXPECT_EQ(low.ask("check a"), "ok");
  EXPECT_EQ(busy.ask("stop"), "ok");
  busy.finish();
  EXPECT_EQ(large.hear(), "started");
  EXPECT_EQ(job("low").state(), "parked");
}

TEST_F(Parking, AJobThatHasJustWokenStaysNineTimesAsLongAsItsSwapTook) {
  start_parking({"--park", "4G"});
  Child soaker = training("soaker", "80M", {"--priority", "low"});
  Child urgent = asker();
  for (const char* command : {"alloc a 60M", "free a"}) ASSERT_EQ(urgent.ask(command), "ok");
  ASSERT_TRUE(logs(daemon(), "awake: "));
  ASSERT_EQ(urgent.ask("alloc a 60M"), "ok");
  // By the daemon's own record, which a slow machine only makes longer.
  const std::string log = daemon().errors();
  const auto number_after = [&](const std::string& word, std::size_t from) {
    return std::stoull(log.substr(log.find(word, from) + word.size()));
  };
  const std::size_t awake = log.find("awake: ");
  const Millis swap = number_after("took_ms=", log.find("parked: ")) + number_after("took_ms=", awake);
  EXPECT_GT(swap, 0U);
  EXPECT_GE(number_after("stayed_ms=", awake), 9 * swap);
}

TEST_F(Parking, AJobWhoseKernelStillRunsIsNotIdle) {
  start_parking();
  write("trouble", "long-kernel");
  Child slow = holding("slow", "80M");
  ASSERT_TRUE(eventually([&] { return job("slow").age_seconds() >= 3; }));
  EXPECT_EQ(asker().ask("alloc a 60M"), refused);
  write("trouble", "");
  ASSERT_TRUE(becomes_idle("slow"));
  EXPECT_EQ(asker().ask("alloc a 60M"), "ok");
}

TEST_F(Parking, AQuestionNeitherWakesAJobNorKeepsItFromBeingIdle) {
  start_parking();
  Child notebook = holding("notebook", "80M", {"--limit", "90M"});
  EXPECT_TRUE(
      eventually([&] { return notebook.ask("sizes") == "90 90 10" && job("notebook").idle_seconds() >= 1; }));
  Child newcomer = holding("newcomer", "60M");
  EXPECT_THAT(notebook.ask("sizes"), StartsWith("90 90 "));
  EXPECT_EQ(job("notebook").state(), "parked");
  EXPECT_THAT(status().waiters(), IsEmpty());
}

TEST_F(Parking, AQuestionThatTheDriverBlocksWakesTheJob) {
  start_parking();
  Child notebook = holding("notebook", "80M");
  must({"park", id("notebook")});
  write("trouble", "questions-block");
  EXPECT_EQ(notebook.ask("poll"), "ok");
  EXPECT_TRUE(becomes("notebook", "running"));
}

TEST_F(Parking, AReservationIsAPromiseUnlessItsJobIsParkableAndThenItComesBackToo) {
  start_parking();
  Child promised = holding("spared", "10M", {"--reserve", "80M"});
  expect_spared(promised, "it has a reservation");

  Child lender = idle("lender", "10M", {"--reserve", "80M", "--parkable"});
  Child other = cuda_guest({"--reserve", "60M"});
  EXPECT_EQ(job("lender").state(), "parked");
  EXPECT_TRUE(comes_to_hold(0, 60 * mib));
  EXPECT_THAT(other.finish(), ends(0));
  EXPECT_EQ(lender.ask("check a"), "ok");
  EXPECT_TRUE(comes_to_hold(10 * mib, 70 * mib));
}

TEST_F(Parking, AGuaranteeIsAPromiseToo) {
  start_configured("budget = '100M'\npark = '4G'\npark_idle = '1s'\n[user." + std::to_string(getuid()) +
                       "]\nguarantee = '10M'\n",
                   card);
  Child program = holding("spared", "80M");
  expect_spared(program, "its user has a guarantee");
}

TEST_F(Parking, OptingOutTakesTheAdminsLeave) {
  if (!allow_other_users()) GTEST_SKIP() << "needs root, to act as other users";
  start_configured("budget = '100M'\npark = '4G'\npark_idle = '1s'\n[user.61002]\nallow_no_park = true\n",
                   card);
  EXPECT_THAT(start(under({"--no-park"}, {"true"}), first_user).finish(),
              ends(77, "an admin can set allow_no_park"));
  EXPECT_THAT(start(under({"--no-park"}, {"true"}), second_user).finish(), ends(0));
  EXPECT_THAT(cli({"run", "--no-park", "--parkable", "--", "true"}), ends(64, "excludes"));
  Child program = holding("spared", "80M", {"--no-park"});
  for (const char* verb : {"park", "wake"})
    EXPECT_THAT(cli({verb, id("spared")}, first_user), ends(77, "only they or an admin may"));
  expect_spared(program, "--no-park");
}

TEST_F(Parking, ManagedMemoryRulesItOut) {
  start_parking();
  Child program = holding("spared", "60M");
  ASSERT_EQ(program.ask("managed m 2M"), "ok");
  EXPECT_THAT(cli({"park", id("spared")}), ends(1, "has used managed memory"));
  expect_spared(program, "has used managed memory");
}

TEST_F(Parking, AnOldDriverRulesItOut) {
  launch.environment["FAKE_MACHINE"] = "old-driver";
  start_parking();
  Child program = holding("spared", "60M");
  expect_spared(program, "a driver that cannot checkpoint");
}

TEST_F(ParkingLab, OpenCLAndAttachedBuffersRuleItOut) {
  start_daemon({"--budget", "100M", "--park", "4G", "--park-idle", "1s"});
  Child opencl = guest({"--name", "opencl"});
  ASSERT_EQ(opencl.ask("buffer 20M"), "ok");
  EXPECT_THAT(job("opencl").unparkable(), HasSubstr("uses OpenCL"));
  EXPECT_THAT(cli({"park", id("opencl")}), ends(1, "uses OpenCL"));

  must({"alloc", "2M", "--name", "shared"});
  Child attacher = start(under({"--name", "attacher"}, {program("test-attacher")}));
  ASSERT_EQ(attacher.ask("attach shared"), "ok");
  EXPECT_THAT(cli({"park", id("attacher")}), ends(1, "has a buffer attached"));
}

TEST_F(Parking, TheHostsShareBoundsWhatIsParked) {
  start_parking({"--park", "64M", "--park-idle", "1s"});
  Child program = holding("spared", "80M");
  expect_spared(program, "of host memory, and `park` leaves 64.0 MiB");
}

// Two programs of one job, each of which the test can talk to.
class ParkingOfSeveralProcesses : public Parking {
 protected:
  Child second_process_of(Child& first) {
    const Launch before = launch;
    enter_job_of(first);
    Child second = start({program("test-cuda-guest")});
    launch = before;
    return second;
  }
};

TEST_F(ParkingOfSeveralProcesses, TheyGoTogetherAndComeBackTogether) {
  start_parking();
  Child first = holding("pair", "40M");
  Child second = second_process_of(first);
  hold(second, "40M");
  first.ask("fork-idle");  // as a DataLoader's worker
  ASSERT_TRUE(becomes_idle("pair"));
  Child newcomer = holding("newcomer", "30M");
  EXPECT_EQ(job("pair").parked_bytes(), 80 * mib);
  EXPECT_NE(first.ask("in-child pid"), "");
  EXPECT_EQ(first.hear(), "ok");
  EXPECT_THAT(newcomer.finish(), ends(0));
  EXPECT_EQ(second.ask("check a"), "ok");
  EXPECT_TRUE(comes_to_hold(80 * mib, 0));
  EXPECT_EQ(first.ask("check a"), "ok");
}

TEST_F(ParkingOfSeveralProcesses, NoneGoesIfOneCannot) {
  start_parking();
  Child first = holding("spared", "70M");
  Child second = second_process_of(first);
  hold(second, "2M");
  ASSERT_EQ(second.ask("share a"), "ok");
  ASSERT_TRUE(becomes_idle("spared"));
  EXPECT_THAT(job("spared").unparkable(), HasSubstr("has shared GPU memory"));
  EXPECT_EQ(asker().ask("alloc a 60M"), refused);
  EXPECT_FALSE(has_begun("lock"));
}

TEST_F(ParkingOfSeveralProcesses, ANewOneWakesTheJobWhenItAllocates) {
  start_parking();
  Child first = holding("pair", "40M");
  must({"park", id("pair")});
  Child second = second_process_of(first);
  hold(second, "10M");
  EXPECT_EQ(job("pair").state(), "running");
  EXPECT_EQ(used(), 50 * mib);
}

TEST_F(Parking, AJobComesBackPastLimitsThatWereLoweredMeanwhileAndToADrainedCard) {
  const std::string parks = "park = '4G'\n";
  start_configured(parks + "budget = '100M'\n", card);
  Child program = holding("large", "80M");
  must({"park", id("large")});
  must({"limit", id("large"), "10M"});
  must({"drain", fake::uuids[0]});
  reload(parks + "budget = '50M'\n[defaults.user]\nlimit = '20M'\ntotal_limit = '30M'\n");
  follow(program, {{"check a", 80}, {"alloc b 2M", 80, refused}});
}

TEST_F(Parking, AJobThatAskedToWakeUnderALowerBudgetWaitsForAllItsMemoryOnceThatIsRaised) {
  const std::string parks = "park = '4G'\n";
  start_configured(parks + "budget = '100M'\n", card);
  Child large = holding("large", "80M");
  must({"park", id("large")});
  Child other = training("other", "40M");
  reload(parks + "budget = '50M'\n");
  large.say("check a");
  ASSERT_TRUE(logs(large, "waits to wake: it needs 50.0 MiB"));

  reload(parks + "budget = '100M'\n");
  EXPECT_TRUE(eventually([&] {
    const pb::Snapshot now = status();
    return now.waiters_size() == 1 && now.waiters(0).wanted_bytes() == 80 * mib;
  }));
  EXPECT_EQ(used(), 40 * mib);
  EXPECT_EQ(other.ask("stop"), "ok");
  other.finish();
  EXPECT_EQ(large.hear(), "ok");
}

TEST_F(Parking, ParkingIsNoWayPastAJobsLimit) {
  start_parking();
  Child outer = holding("outer", "40M", {"--limit", "50M"});
  must({"park", id("outer")});
  const Launch outside = launch;
  enter_job_of(outer);
  Child inner = training("inner", "40M");
  launch = outside;
  outer.say("check a");
  EXPECT_TRUE(logs(outer, "waits to wake: it needs 40.0 MiB"));
  EXPECT_EQ(inner.ask("stop"), "ok");
  inner.finish();
  EXPECT_EQ(outer.hear(), "ok");
}

TEST_F(Parking, ACallOfNvmlWakesTheJobSinceTheDriverWouldHoldIt) {
  start_parking();
  Child program = holding("watched", "40M");
  must({"park", id("watched")});
  EXPECT_THAT(program.ask("nvml-sizes " + device().uuid()), StartsWith("100 "));
  EXPECT_TRUE(has_begun("restore"));
}

TEST_F(Parking, AClusterJobIsParkedOnlyIfItSaysSoAndItsOpeningParksABusyJob) {
  if (Cgroup::home().empty()) GTEST_SKIP() << "needs to make cgroups";
  start_parking();
  const Cgroup firm;
  const Cgroup willing;
  const auto start_in = [&](const Cgroup& cgroup, const Words& options) {
    must(Words{"open", cgroup.directory(), "--reserve", "50M"} + options);
    Child started = start(cgroup.inside(under_env({}, {program("test-cuda-guest")})));
    hold(started, "30M");
    return started;
  };
  Child busy = training("busy", "80M");
  const Child first = start_in(firm, {"--name", "firm"});
  EXPECT_EQ(job("busy").state(), "parked");
  must({"cancel", id("busy"), "--grace", "0"});
  busy.finish();

  Child second = start_in(willing, {"--name", "willing", "--parkable"});
  ASSERT_TRUE(becomes_idle("firm") && becomes_idle("willing"));
  // Each context takes 16 MiB of its job's 50, and is outside the budget.
  ASSERT_TRUE(comes_to_hold(60 * mib, 8 * mib));
  Child newcomer = holding("newcomer", "64M");
  EXPECT_EQ(job("willing").state(), "parked");
  EXPECT_EQ(newcomer.ask("alloc b 4M"), refused);
  EXPECT_EQ(job("firm").state(), "running");
  newcomer.finish();
  EXPECT_EQ(second.ask("check a"), "ok");
  EXPECT_TRUE(comes_to_hold(60 * mib, 8 * mib));
}

TEST_F(Parking, AClusterJobBecomesParkableWhenALaterOpeningSaysSoAndStaysThatWay) {
  if (Cgroup::home().empty()) GTEST_SKIP() << "needs to make cgroups";
  start_parking();
  const Cgroup cgroup;
  const Words open{"open", cgroup.directory(), "--reserve", "50M", "--name", "service"};
  must(open);
  Child service = start(cgroup.inside(under_env({}, {program("test-cuda-guest")})));
  hold(service, "30M");
  EXPECT_THAT(job("service").unparkable(), HasSubstr("not parkable"));
  must(open + Words{"--parkable"});
  must(open);
  EXPECT_THAT(job("service").unparkable(), Not(HasSubstr("not parkable")));
}

TEST_F(Parking, AJobIsNotParkedIntoACgroupThatHasNoRoomForIt) {
  // The hooks find the cgroup in /sys/fs/cgroup, so the job gets one of its own making there.
  if (run({"unshare", "--mount", "true"}).code != 0) GTEST_SKIP() << "needs a mount namespace";
  start_parking();
  const std::string confine =
      "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && "
      "echo 209715200 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes && exec "
      "$0";
  Child confined = start(
      under({"--name", "confined"}, {"unshare", "--mount", "sh", "-c", confine, program("test-cuda-guest")}));
  hold(confined, "80M");
  ASSERT_TRUE(becomes_idle("confined"));
  EXPECT_EQ(asker().ask("alloc a 60M"), refused);
  EXPECT_FALSE(has_begun("lock"));
  EXPECT_TRUE(
      eventually([&] { return job("confined").unparkable().ends_with("its cgroup has 200.0 MiB left"); }));
  EXPECT_EQ(confined.ask("check a"), "ok");
}

TEST_F(Parking, AParkedJobCanBeCancelledAndEndsByItselfToo) {
  start_parking();
  Child cancelled = holding("cancelled", "40M");
  Child ending = holding("ending", "40M");
  must({"park", id("cancelled")});
  must({"park", id("ending")});
  must({"cancel", id("cancelled")});
  EXPECT_TRUE(eventually([&] { return device().parked_bytes() == 40 * mib; }));
  EXPECT_THAT(cancelled.finish(), ends(-SIGTERM, "cancelled"));
  EXPECT_THAT(ending.finish(), ends(0));
  EXPECT_TRUE(becomes_empty());
  EXPECT_EQ(device().parked_bytes(), 0U);
}

TEST_F(Parking, PoolsSurviveItAndTheHostsMemoryIsGivenBack) {
  start_parking();
  Child program = holding("pooled", "60M");
  follow(program, {{"alloc-async p 20M", 92}, {"fill p", 92}});
  const auto resident_bytes = [pid = program.ask("pid")] {
    Bytes pages = 0;
    std::ifstream("/proc/" + pid + "/statm") >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  };
  const Bytes before = resident_bytes();
  EXPECT_THAT(cli({"park", id("pooled")}).out, HasSubstr("is parked, with 92.0 MiB on the host"));
  EXPECT_GT(resident_bytes(), before + 70 * mib);
  // Only the hooks' own mmap marks the image like this.
  std::string mappings;
  std::getline(std::ifstream("/proc/" + program.ask("pid") + "/smaps"), mappings, '\0');
  EXPECT_THAT(mappings, testing::ContainsRegex("VmFlags: rd wr mr mw me dc ac"));
  follow(program, {{"check p", 92}, {"check a", 92}, {"free-async p", 92}, {"sync s", 60}});
  EXPECT_LT(resident_bytes(), before + 20 * mib);
}

}  // namespace
}  // namespace gb::test
