// Parking when the driver fails, and when the daemon, the asker or the job is killed or stopped on the way.
// The fake driver itself notices if the budget is ever overdrawn.
#include <csignal>

#include "proto/model/text.hpp"
#include "tests/cuda/parking_lab.hpp"
#include "tests/fakes/gpu_use.hpp"

namespace gb::test {
namespace {

class ParkingFaults : public ParkingLab {
 protected:
  void SetUp() override {
    use_fake_gpu();
    start_parking();
  }
  void restart() {
    stop_daemon(SIGKILL);
    start_parking();
  }
  void set_strangers(unsigned mebibytes) const {
    std::filesystem::rename(write("use.new", "999999 " + std::to_string(mebibytes) + "\n"), path("use"));
  }
};

struct Mishap {
  std::string step;  // of the driver's, in which the job is held meanwhile
  std::string victim;
  int signal;
};
std::ostream& operator<<(std::ostream& out, const Mishap& mishap) {
  return out << mishap.step << '_' << mishap.victim << (mishap.signal == SIGKILL ? "_killed" : "_stopped");
}

std::vector<Mishap> mishaps() {
  std::vector<Mishap> all;
  for (const char* step : {"lock", "checkpoint", "restore", "unlock"}) {
    for (const char* victim : {"daemon", "asker", "job"})
      all.insert(all.end(), {{step, victim, SIGKILL}, {step, victim, SIGSTOP}});
  }
  return all;
}

class ParkingMishap : public ParkingFaults, public testing::WithParamInterface<Mishap> {};
INSTANTIATE_TEST_SUITE_P(At, ParkingMishap, testing::ValuesIn(mishaps()), testing::PrintToStringParamName());

TEST_P(ParkingMishap, GrantsNothingTwiceAndStrandsNobody) {
  const auto& [step, victim, signal] = GetParam();
  Child soaker = training("soaker", "80M", {"--priority", "low"});
  Child urgent = asker({"--wait-alloc"});
  const pid_t pid =
      victim == "daemon" ? daemon().pid() : std::stoi((victim == "job" ? soaker : urgent).ask("pid"));
  const bool is_on_the_way_out = step == "lock" || step == "checkpoint";
  write("trouble", step + "-hangs");
  urgent.say("alloc a 60M");
  if (!is_on_the_way_out) {
    ASSERT_EQ(urgent.hear(), "ok");
    ASSERT_EQ(urgent.ask("free a"), "ok");
  }
  ASSERT_TRUE(eventually([&] { return has_begun(step); }));
  if (!is_on_the_way_out) urgent.say("alloc a 60M");

  if (victim == "daemon" && signal == SIGKILL) {
    restart();
  } else {
    kill(pid, signal);
    ASSERT_TRUE(signal == SIGKILL || becomes_stopped(pid));
  }
  write("trouble", "");
  if (signal == SIGSTOP) {
    // A job that is stopped holds up nobody who does not need its memory.
    if (victim == "job") holding("bystander", "10M");
    if (victim == "job" && is_on_the_way_out) {
      EXPECT_TRUE(logs(daemon(), "it was stopped on the way"));
    }
    kill(pid, SIGCONT);
  }

  const bool has_job = victim != "job" || signal != SIGKILL;
  if (has_job && victim == "job" && is_on_the_way_out) {
    // After a failure it is left alone for a while, so the asker gets its turn when the job ends.
    EXPECT_EQ(soaker.ask("stop"), "ok");
    ASSERT_EQ(soaker.ask("free a"), "ok");
    EXPECT_EQ(urgent.hear(), "ok");
    return;
  }
  if (victim != "asker" || signal != SIGKILL) {
    EXPECT_EQ(urgent.hear(), "ok");
  }
  urgent.finish();
  if (has_job) {
    EXPECT_EQ(soaker.ask("stop"), "ok");
    follow(soaker, {{"check a", 80}});
  }
  soaker.finish();
  EXPECT_TRUE(becomes_empty());
  EXPECT_EQ(device().parked_bytes(), 0U);
}

TEST_F(ParkingFaults, AParkedJobStaysParkedThroughARestartAndKeepsItsClaimToItsReservation) {
  Child lender = idle("lender", "40M", {"--reserve", "80M", "--parkable"});
  Child other = training("other", "60M");
  restart();
  EXPECT_EQ(job("lender").state(), "parked");
  EXPECT_TRUE(comes_to_hold(60 * mib, 0));
  lender.say("check a");
  ASSERT_TRUE(has_waiters(1));
  restart();
  ASSERT_TRUE(has_waiters(1));
  EXPECT_EQ(other.ask("stop"), "ok");
  EXPECT_THAT(other.finish(), ends(0));
  EXPECT_EQ(lender.hear(), "ok");
  EXPECT_TRUE(comes_to_hold(40 * mib, 40 * mib));
}

TEST_F(ParkingFaults, AParkedJobThatTheJournalHasLostStillWaitsForRoom) {
  Child notebook = idle("notebook", "80M");
  Child other = training("other", "60M");
  stop_daemon(SIGKILL);
  std::filesystem::remove(path("socket.journal"));
  start_parking();
  ASSERT_TRUE(eventually([&] { return device().parked_bytes() == 80 * mib && used() == 60 * mib; }));
  notebook.say("check a");
  ASSERT_TRUE(has_waiters(1));
  other.signal(SIGTERM);
  EXPECT_EQ(notebook.hear(), "ok");
}

TEST_F(ParkingFaults, WithTheDaemonGoneForGoodAJobWakesOnceTheCardHasRoom) {
  std::filesystem::permissions(
      write("tools/nvidia-smi", "#!/bin/sh\nread -r free <" + write("free", "100\n") + "\necho $free\n"),
      std::filesystem::perms::all);
  launch.environment["PATH"] = path("tools") + ":/usr/bin:/bin";
  launch.environment["GPUBUDGET_RECONNECT"] = "1s";
  Child notebook = holding("notebook", "80M");
  must({"park", id("notebook")});
  stop_daemon(SIGKILL);
  notebook.say("check a");
  EXPECT_TRUE(logs(notebook, "its daemon has gone; it wakes by itself once its GPU has room"));
  EXPECT_FALSE(has_begun("restore"));
  write("free", "4000\n");
  EXPECT_EQ(notebook.hear(), "ok");

  start_parking();
  EXPECT_TRUE(comes_to_hold(80 * mib, 0));
  EXPECT_TRUE(becomes("notebook", "running"));
}

TEST_F(ParkingFaults, AProgramThatClosesItsDescriptorsWhileParkedComesBack) {
  Child program = holding("closer", "80M");
  must({"park", id("closer")});
  ASSERT_EQ(program.ask("close-descriptors"), "ok");
  follow(program, {{"check a", 80}});
}

TEST_F(ParkingFaults, BytesThatTheDriverHasNotFreedAreGivenToNobody) {
  Child notebook = idle("notebook", "80M");
  write("trouble", "frees-nothing");
  EXPECT_EQ(asker().ask("alloc a 60M"), refused);
  follow(notebook, {{"check a", 80}});
  EXPECT_TRUE(
      eventually([&] { return job("notebook").unparkable() == "the driver did not give its memory back"; }));
}

TEST_F(ParkingFaults, AJobWhoseCheckpointIsDeclinedGoesOnAndAnotherIsParked) {
  Child first = idle("first", "40M");
  Child second = idle("second", "40M");
  for (const char* call : {"Lock", "Checkpoint"}) {
    write("trouble", lower_case(call) + "-fails");
    EXPECT_THAT(cli({"park", id("first")}), ends(1, std::string("from cuCheckpointProcess") + call));
    ASSERT_TRUE(becomes("first", "running"));
  }
  write("trouble", "");
  ASSERT_TRUE(becomes_idle("first"));
  Child newcomer = holding("newcomer", "50M");
  EXPECT_EQ(job("second").state(), "parked");
  EXPECT_EQ(first.ask("check a"), "ok");
}

TEST_F(ParkingFaults, IfOneJobOfAPlanCannotBeLockedNoneIsSaved) {
  Child willing = training("willing", "40M", {"--priority", "low"});
  launch.environment["FAKE_GPU_TROUBLE"] = write("its-own-trouble", "lock-fails");
  Child unwilling = training("unwilling", "40M", {"--priority", "low"});
  EXPECT_EQ(asker().ask("alloc a 90M"), refused);
  EXPECT_TRUE(has_begun("lock"));
  EXPECT_FALSE(has_begun("checkpoint"));
  EXPECT_EQ(willing.ask("stop"), "ok");
  EXPECT_EQ(unwilling.ask("stop"), "ok");
}

TEST_F(ParkingFaults, ARestoreWaitsUntilTheDriverShowsTheRoomEvenWithTheGrantInHand) {
  Child notebook = holding("notebook", "80M");
  const pid_t pid = std::stoi(notebook.ask("pid"));
  // It is charged all along, since the daemon dies before it hears that the checkpoint is done.
  write("trouble", "checkpoint-hangs");
  Child parking = start({program("gpubudget"), "park", id("notebook")});
  ASSERT_TRUE(eventually([&] { return has_begun("checkpoint"); }));
  parking.signal(SIGKILL);
  stop_daemon(SIGKILL);
  write("trouble", "");
  ASSERT_TRUE(eventually([&] { return !fake::use_of(0, path("gpu").c_str()).contains(pid); }));
  set_strangers(4090);
  start_parking();
  notebook.say("check a");
  EXPECT_TRUE(logs(notebook, "the driver does not show enough free memory"));
  EXPECT_FALSE(has_begun("restore"));
  set_strangers(0);
  EXPECT_EQ(notebook.hear(), "ok");
}

TEST_F(ParkingFaults, AProgramWhoseRestoreFailsGetsErrorsAndDoesNotHang) {
  Child notebook = holding("notebook", "80M");
  must({"park", id("notebook")});
  write("trouble", "restore-hangs");
  notebook.say("check a");
  ASSERT_TRUE(eventually([&] { return has_begun("restore"); }));
  set_strangers(4090);
  write("trouble", "");
  EXPECT_EQ(notebook.hear(), "error: status 999");
  EXPECT_THAT(notebook.finish(),
              ends(0, "got error 2 from cuCheckpointProcessRestore; its GPU state is lost"));
  EXPECT_TRUE(becomes_empty());
}

TEST_F(ParkingFaults, AProgramWhoseCheckpointBreaksGetsErrorsAndDoesNotHang) {
  Child notebook = holding("notebook", "80M");
  write("trouble", "checkpoint-breaks");
  EXPECT_THAT(cli({"park", id("notebook")}), ends(1, "got error 304"));
  EXPECT_EQ(notebook.ask("check a"), "error: status 999");
  EXPECT_THAT(notebook.finish(), ends(0, "its GPU state is lost"));
}

TEST_F(ParkingFaults, AStrangerThatFillsTheCardHasIdleJobsParked) {
  Child notebook = idle("notebook", "80M");
  set_strangers(3980);
  EXPECT_TRUE(becomes("notebook", "parked"));
  set_strangers(0);
  EXPECT_EQ(notebook.ask("check a"), "ok");
}

TEST_F(ParkingFaults, TheFakeDriverShowsUpADaemonThatGrantsTooMuch) {
  launch.environment["FAKE_GPU_BUDGET"] = std::to_string(50 * mib);
  holding("greedy", "60M");
  EXPECT_THAT(read("events"), testing::ContainsRegex("overdrawn.* has " + std::to_string(60 * mib)));
  write("events", "");
}

}  // namespace
}  // namespace gb::test
