#include <sys/resource.h>

#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The parameter is the signal that ends each daemon.
class Restart : public Lab, public testing::WithParamInterface<int> {
 protected:
  Restart() { launch.environment["GPUBUDGET_RECONNECT"] = "5m"; }

  void restart(const Words& options = {"--budget", "100M"}) {
    stop_daemon(GetParam());
    start_daemon(options);
  }
  [[nodiscard]] bool comes_to_use(Bytes bytes) const {
    return eventually([&] { return used() == bytes; });
  }
};
INSTANTIATE_TEST_SUITE_P(By, Restart, testing::Values(SIGKILL, SIGTERM),
                         [](const auto& signal) { return signal.param == SIGKILL ? "Kill" : "Term"; });

TEST_P(Restart, AStoppedHoldersCreditAndReservationAreBackBeforeAnythingIsGranted) {
  start_daemon();
  Child stopped = holder();
  EXPECT_EQ(stopped.ask("declare 30M"), "ok");
  Child reserver = holder();
  EXPECT_EQ(reserver.ask("reserve 20M"), "ok");
  stopped.signal(SIGSTOP);
  reserver.signal(SIGSTOP);
  restart();
  restart();
  EXPECT_EQ(used(), (GetParam() == SIGKILL ? 60 : 30) * mib);  // a crash leaves its surplus counted too
  EXPECT_EQ(device().reserved_bytes(), 20 * mib);
  EXPECT_THAT(cli({"alloc", "52M", "--name", "a"}), ends(75, "test-holder"));

  stopped.signal(SIGCONT);
  EXPECT_TRUE(comes_to_use(30 * mib));  // with no call on its part
  reserver.signal(SIGKILL);
  EXPECT_EQ(stopped.ask("declare 70M 60000"), "ok");
  stopped.ask("drop");
  EXPECT_TRUE(becomes_empty());
}

TEST_P(Restart, AJobKeepsItsNumberLimitAndReservationAndEndsWithItsSummary) {
  start_daemon();
  Child job = guest({"--reserve", "40M", "--limit", "60M", "--summary=" + path("summary")});
  EXPECT_EQ(job.ask("buffer 20M"), "ok");
  const std::uint64_t id = status().jobs(0).id();
  restart();
  EXPECT_EQ(status().jobs().at(0).id(), id);
  EXPECT_THAT(cli({"alloc", "62M", "--name", "a"}), ends(75));
  EXPECT_EQ(job.ask("leak 10M"), "4 -4");
  const Outcome outcome = job.finish();
  EXPECT_THAT(outcome, ends(0, "over the limit of job " + std::to_string(id)));
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  const auto summary = parse<pb::Summary>(read("summary"));
  EXPECT_EQ(summary.peak_bytes(), 60 * mib);
  EXPECT_EQ(summary.never_released_bytes(), 60 * mib);
  EXPECT_TRUE(becomes_empty());
}

TEST_P(Restart, ProgramsSpendTheirCreditMeanwhileAndThenWaitEvenThoseThatStartInAJob) {
  start_daemon();
  Child early = guest({});
  EXPECT_EQ(early.ask("buffer 2M"), "ok");
  Child late = start(under({"--limit", "30M"}, {"sh", "-c", "echo in; read go; " + program("test-guest")}));
  late.hear();
  stop_daemon(GetParam());
  if (GetParam() == SIGKILL) {
    EXPECT_EQ(early.ask("buffer 2M"), "ok");
  }
  early.say("buffer 40M");
  late.say("go\nleak 10M");
  start_daemon();
  EXPECT_EQ(early.hear(), "ok");
  EXPECT_EQ(late.hear(), "3 -4");
  EXPECT_EQ(used(), (GetParam() == SIGKILL ? 74 : 72) * mib);
}

TEST_P(Restart, WaitersQueueAgainAndAreServedWhenAnIdleHolderFrees) {
  start_daemon();
  Child owner = holder();
  owner.ask("declare 80M");
  Child program = holder();
  program.say("declare 30M 600000");
  Child job = start(under({"--reserve", "30M", "--wait"}, {"true"}));
  Child buffer = start({this->program("gpubudget"), "alloc", "30M", "--name", "a", "--wait"});
  ASSERT_TRUE(has_waiters(3));
  restart();
  ASSERT_TRUE(has_waiters(3));
  owner.ask("drop");
  EXPECT_EQ(program.hear(), "ok");
  EXPECT_THAT(job.finish(), ends(0));
  EXPECT_THAT(buffer.finish(), ends(0));
  EXPECT_EQ(used(), 60 * mib);
}

TEST_P(Restart, WhatEndedOrWasLetGoMeanwhileIsOffTheBooks) {
  start_daemon();
  Child dies = holder();
  dies.ask("declare 20M");
  Child frees = holder();
  frees.ask("reserve 30M");
  frees.ask("declare 40M");
  Child job = start(under({"--reserve", "10M"}, {"sh", "-c", "echo in; cat"}));
  job.hear();
  stop_daemon(GetParam());
  dies.signal(SIGKILL);
  EXPECT_EQ(frees.ask("drop"), "ok");
  EXPECT_THAT(job.finish(), ends(0, "how the job fared is not known"));
  start_daemon();
  EXPECT_TRUE(becomes_empty());
}

TEST_P(Restart, AProgramThatHasClosedItsDescriptorsStillComesBackByItself) {
  start_daemon();
  Child program = holder();
  program.ask("declare 30M");
  program.ask("close-descriptors");
  stop_daemon(GetParam());
  program.ask("drop");
  start_daemon();
  EXPECT_TRUE(becomes_empty());
}

TEST_P(Restart, HoldingsStandUnderALowerBudgetAndAGroupsLimitStillApplies) {
  if (!allow_other_users()) GTEST_SKIP() << "needs root";
  start_daemon();
  Child member = holder(first_user);
  member.ask("declare 60M");
  stop_daemon(GetParam());
  start_configured("budget = '80M'\n[group.62000]\nshared_limit = '50M'");
  EXPECT_TRUE(comes_to_use(60 * mib));
  EXPECT_THAT(holder(second_user).ask("declare 2M"), HasSubstr("group"));
  EXPECT_EQ(holder(outsider).ask("declare 20M"), "ok");
}

TEST_P(Restart, AHolderIsCountedOnItsOwnDeviceWhenTheNumbersChange) {
  use_fake_opencl();
  const Words options{"--budget", "100M", "--context-idle", "0"};
  start_daemon(options);
  Child owner = holder();
  EXPECT_EQ(owner.ask("declare 100M 0 0"), "ok");
  const std::string uuid = device(0).uuid();
  launch.environment["FAKE_OPENCL_REVERSED"] = "1";
  restart(options);
  EXPECT_EQ(device(1).uuid(), uuid);
  EXPECT_EQ(device(1).used_bytes(), 100 * mib);
  EXPECT_EQ(device(0).used_bytes(), 0);
  EXPECT_THAT(owner.ask("declare 2M 0 0"), HasSubstr("numbers the devices differently"));
  EXPECT_EQ(device(1).used_bytes(), 100 * mib);
}

TEST_P(Restart, WhatWasHeldOnADeviceThatIsNoLongerManagedIsSaidToBeOffTheBooks) {
  use_fake_opencl();
  start_daemon({"--budget", "100M", "--context-idle", "0"});
  Child owner = holder();
  EXPECT_EQ(owner.ask("declare 30M 0 0"), "ok");
  restart({"--budget", "100M", "--context-idle", "0", "--device", "1"});
  EXPECT_THAT(daemon().errors(), HasSubstr("is no longer managed"));
  EXPECT_EQ(used(), 0);
}

using HungDaemon = Lab;

TEST_F(HungDaemon, AGoodbyeThatItNeverAnsweredIsSaidToTheNext) {
  launch.environment["GPUBUDGET_RECONNECT"] = "5m";
  start_daemon();
  Child program = holder();
  program.ask("declare 30M");
  daemon().signal(SIGSTOP);
  program.say("drop\ndisconnect");
  program.hear();
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));  // too slow a loss to count as a quick one
  daemon().signal(SIGKILL);
  stop_daemon(SIGKILL);
  start_daemon();
  EXPECT_EQ(program.hear(), "ok");
  EXPECT_EQ(used(), 0);
}

class JournalFile : public Lab {
 protected:
  void allow_files_of(rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  }
};

TEST_F(JournalFile, IsPrivateLivesInTheStateDirectoryAndOutlastsTheDaemon) {
  const Words options{"--budget", "100M", "--state-dir", path("state/of/things")};
  const std::string journal = path("state/of/things/socket.journal");
  start_daemon(options);
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(journal).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_THAT(start(Words{program("gpubudgetd"), "--socket", path("other/socket")} + options).finish(),
              ends(1, "another daemon"));
  stop_daemon(SIGTERM);
  EXPECT_TRUE(std::filesystem::exists(journal));
}

TEST_F(JournalFile, IfDamagedStopsTheDaemonAndOnceRemovedRunningProgramsSayWhatTheyHold) {
  start_daemon();
  Child owner = holder();
  owner.ask("declare 30M");
  Child job = guest({"--limit", "40M"});
  job.ask("buffer 20M");
  stop_daemon(SIGKILL);
  std::string journal = read("socket.journal");
  journal.at(journal.size() / 2) ^= 1;
  write("socket.journal", journal);
  EXPECT_THAT(start({program("gpubudgetd")}).finish(), ends(78, "is damaged at byte"));
  EXPECT_EQ(read("socket.journal"), journal);

  std::filesystem::remove(path("socket.journal"));
  start_daemon();
  EXPECT_TRUE(eventually([&] { return used() == 50 * mib; }));
  EXPECT_EQ(job.ask("leak 10M"), "2 -4");
  owner.ask("drop");
  EXPECT_EQ(used(), 40 * mib);
}

TEST_F(JournalFile, WhileItCannotBeWrittenNothingIsGrantedAndNothingIsLost) {
  start_daemon();
  must({"alloc", "4K", "--name", "old"});
  Child owner = holder();
  for (int i = 0; i < 1024; ++i) owner.ask("reserve 20480");
  allow_files_of(16 * kib);  // enough for a credit page and the log, which are files too
  for (const char* request : {"declare 30M", "reserve 30M", "create 30M"})
    EXPECT_THAT(owner.ask(request), HasSubstr("cannot write the journal: File too large"));
  EXPECT_THAT(cli({"run", "--reserve", "2M", "--", "true"}), ends(1, "grants nothing until"));
  EXPECT_THAT(cli({"alloc", "4K", "--name", "new"}), ends(1, "grants nothing until"));
  must({"sum", "old"});
  must({"free", "old"});
  EXPECT_THAT(cli({"status"}).out, HasSubstr("NOTHING IS GRANTED"));
  EXPECT_THAT(status().buffers(), IsEmpty());
  EXPECT_EQ(device().available_bytes(), 80 * mib);

  allow_files_of(RLIM_INFINITY);
  EXPECT_TRUE(eventually([&] { return !status().has_journal_fault(); }));
  EXPECT_EQ(owner.ask("reserve 10M"), "ok");
  stop_daemon(SIGKILL);
  start_daemon();
  EXPECT_EQ(device().reserved_bytes(), 30 * mib);
}

}  // namespace
}  // namespace gb::test
