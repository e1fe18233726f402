// Jobs that an admin or a scheduler opens from outside, for real cgroups and process trees.
#include <csignal>

#include "client/session/cluster_client.hpp"
#include "tests/support/cgroup.hpp"
#include "tests/support/shared_lab.hpp"

namespace gb::test {
namespace {

class ClusterJobs : public SharedLab {
 protected:
  void SetUp() override {
    SharedLab::SetUp();
    if (Cgroup::home().empty()) GTEST_SKIP() << "needs to make cgroups";
  }

  // Returns the job's id.
  std::string open(const Cgroup& cgroup, const Words& options) const {
    const Outcome outcome = cli(Words{"open", cgroup.directory()} + options);
    EXPECT_THAT(outcome, ends(0));
    return outcome.out.substr(0, outcome.out.find('\n'));
  }
  [[nodiscard]] Child holder_in(const Cgroup& cgroup, const Who& who = {}) const {
    return start(cgroup.inside({program("test-holder")}, who));
  }
};

class ClusterJobsOnEitherVersion : public ClusterJobs, public testing::WithParamInterface<Cgroup::Version> {
 protected:
  void SetUp() override {
    ClusterJobs::SetUp();
    if (Cgroup::home(GetParam()).empty()) GTEST_SKIP() << "this version of cgroups is not mounted";
  }
};
INSTANTIATE_TEST_SUITE_P(On, ClusterJobsOnEitherVersion,
                         testing::Values(Cgroup::Version::one, Cgroup::Version::two),
                         [](const auto& each) { return each.param == Cgroup::Version::one ? "v1" : "v2"; });

TEST_P(ClusterJobsOnEitherVersion, EveryProcessAtOrBelowTheCgroupSharesOneLimitWhateverItsUserOrToken) {
  start_configured("budget = '100M'\n[user.61001]\nlimit = '10M'\n[user.61002]\nexempt = true");
  const Cgroup cgroup(Cgroup::home(GetParam()));
  const Cgroup below(cgroup.directory());
  open(cgroup, {"--reserve", "40M", "--name", "service"});
  EXPECT_EQ(device().reserved_bytes(), 40 * mib);

  Child limited = holder_in(cgroup, first_user);
  EXPECT_EQ(limited.ask("declare 20M"), "ok");
  Child exempt = holder_in(below, second_user);
  EXPECT_EQ(exempt.ask("declare 20M"), "ok");
  EXPECT_THAT(exempt.ask("declare 2M"), AllOf(StartsWith("refused"), HasSubstr("limit of job 1")));

  Child elsewhere = start(under({"--limit", "50M"}, {"sh", "-c", "echo $GPUBUDGET_JOB; exec cat"}));
  Child with_token =
      start(cgroup.inside({"env", "GPUBUDGET_JOB=" + elsewhere.hear(), program("test-holder")}));
  EXPECT_THAT(with_token.ask("declare 2M"), AllOf(StartsWith("refused"), HasSubstr("limit of job 1")));
  Child outside = holder();
  EXPECT_EQ(outside.ask("declare 60M"), "ok");
  EXPECT_EQ(job_named("service").used_bytes(), 40 * mib);
}

TEST_P(ClusterJobsOnEitherVersion, AJobOutlastsItsProcessesAndEndsWithItsCgroupEvenIfThatIsMadeAgain) {
  start_daemon();
  const Cgroup cgroup(Cgroup::home(GetParam()));
  open(cgroup, {"--reserve", "40M", "--name", "service", "--user", "61001"});
  Child first = holder_in(cgroup);
  EXPECT_EQ(first.ask("declare 30M"), "ok");
  first.finish();
  EXPECT_TRUE(comes_to_hold(0, 40 * mib));

  cgroup.remove();
  std::filesystem::create_directory(cgroup.directory());
  EXPECT_TRUE(becomes_empty());
  ASSERT_TRUE(eventually([&] { return history({"--user", "61001"}).jobs_size() == 1; }));
  const pb::History past = history({"--user", "61001"});
  EXPECT_EQ(past.jobs(0).name(), "service");
  EXPECT_EQ(past.jobs(0).peak_bytes(), 30 * mib);
  EXPECT_EQ(past.jobs(0).reserved_bytes(), 40 * mib);
}

TEST_F(ClusterJobs, AnUnchangedProgramSeesItsLimitAsTheCardAndIsToldWhyItIsRefused) {
  start_daemon();
  const Cgroup cgroup;
  open(cgroup, {"--limit", "40M", "--name", "service"});
  EXPECT_EQ(device().reserved_bytes(), 0U);
  Child opencl = start(cgroup.inside(under_env({}, {program("test-guest")})));
  EXPECT_EQ(opencl.ask("buffer 30M"), "ok");
  EXPECT_EQ(opencl.ask("total"), std::to_string(40 * mib));
  EXPECT_EQ(opencl.ask("buffer 20M"), "-4");
  EXPECT_THAT(opencl.finish().err, AllOf(HasSubstr("cannot allocate 20.0 MiB"), HasSubstr("limit of job 1")));
}

TEST_F(ClusterJobs, ARunInsideObeysBothLimits) {
  start_daemon();
  const Cgroup cgroup;
  open(cgroup, {"--reserve", "40M", "--name", "service"});
  for (const auto& [limit, most] : {std::pair{"20M", "20M"}, {"80M", "40M"}}) {
    Child inner = start(cgroup.inside(under({"--limit", limit}, {program("test-holder")}), first_user));
    EXPECT_EQ(inner.ask(std::string("declare ") + most), "ok");
    EXPECT_THAT(inner.ask("declare 2M"), StartsWith("refused"));
    inner.finish();
    EXPECT_TRUE(comes_to_hold(0, 40 * mib));
  }
}

TEST_F(ClusterJobs, EachDeviceHasItsOwnSizesAndTheOthersAreOutOfReach) {
  start_two_cards();
  const Cgroup both;
  const Cgroup second_only;
  open(both, {"--device", "0", "--reserve", "10M", "--device", "1", "--reserve", "30%"});
  open(second_only, {"--device", "1", "--limit", "20M"});
  EXPECT_EQ(device(0).reserved_bytes(), 10 * mib);
  EXPECT_EQ(device(1).reserved_bytes(), 30 * mib);
  Child program = holder_in(second_only);
  EXPECT_THAT(program.ask("declare 2M 0 0"), Not("ok"));
  EXPECT_EQ(program.ask("declare 20M"), "ok");
  EXPECT_EQ(device(1).used_bytes(), 20 * mib);
}

TEST_F(ClusterJobs, AJobSurvivesACrashOfTheDaemonUnlessItsCgroupWentMeanwhile) {
  start_daemon();
  const Cgroup busy;
  const Cgroup empty;
  const Cgroup gone;
  const std::string id = open(busy, {"--reserve", "40M", "--name", "busy"});
  open(empty, {"--reserve", "20M"});
  open(gone, {"--reserve", "10M"});
  Child program = holder_in(busy, first_user);
  ASSERT_EQ(program.ask("declare 30M"), "ok");

  stop_daemon(SIGKILL);
  gone.remove();
  start_daemon();
  EXPECT_TRUE(comes_to_hold(30 * mib, 30 * mib));
  EXPECT_EQ(id_of("busy"), id);
  EXPECT_EQ(program.ask("declare 10M"), "ok");
  EXPECT_THAT(program.ask("declare 2M"), StartsWith("refused"));
  Child newcomer = holder_in(empty);
  EXPECT_THAT(newcomer.ask("declare 22M"), StartsWith("refused"));

  must({"close", id});
  stop_daemon(SIGKILL);
  start_daemon();
  EXPECT_THAT(program.ask("declare 2M"), StartsWith("refused"));
  program.finish();
  EXPECT_TRUE(comes_to_hold(0, 20 * mib));
}

TEST_F(ClusterJobs, IfTheJournalIsLostItsProgramsKeepWhatTheyHoldAndGetNoMore) {
  start_daemon();
  const auto job =
      ClusterClient(socket()).open({.key = "claim", .allotments = {{device().index(), 40 * mib, 40 * mib}}});
  const Words member{"env", "GPUBUDGET_JOB=" + job.token, program("test-holder")};
  Child earlier = start(member);
  ASSERT_EQ(earlier.ask("declare 30M"), "ok");

  stop_daemon(SIGKILL);
  std::filesystem::remove(path("socket.journal"));
  start_daemon();
  EXPECT_THAT(earlier.ask("declare 20M"), StartsWith("refused"));
  EXPECT_EQ(job_named("(lost cluster job)").used_bytes(), 30 * mib);
  Child later = start(member);
  EXPECT_THAT(later.ask("declare 2M"), StartsWith("refused"));
  earlier.finish();
  later.finish();
  EXPECT_TRUE(becomes_empty());
}

TEST_F(ClusterJobs, AJobGoesBeforeEveryWaiterAndJobsOfRunShareWhatIsLeft) {
  start_daemon();
  const Cgroup small;
  const Cgroup large;
  Child blocker = running({"--reserve", "70M"}, first_user);
  Child waiter = waiting({"--reserve", "80M", "--priority", "high"}, std::nullopt);
  open(small, {"--reserve", "30M"});
  EXPECT_THAT(cli({"open", large.directory(), "--reserve", "60M"}), ends(75, "--wait"));
  Child opener = start({program("gpubudget"), "open", large.directory(), "--reserve", "60M", "--wait"});
  ASSERT_TRUE(has_waiters(2));
  small.remove();
  blocker.finish();
  EXPECT_THAT(opener.finish(), ends(0));
  EXPECT_TRUE(comes_to_hold(0, 60 * mib));
  EXPECT_FALSE(waiter.has_spoken());
  large.remove();
  EXPECT_EQ(waiter.hear(), "started");
}

TEST_F(ClusterJobs, TheSizesIncludeTheContextsSoThatJobsWhichAddUpToTheCardFit) {
  use_fake_opencl();
  use_fake_nvml();
  std::filesystem::remove(path("vendors/fake.icd"));
  launch.environment["LD_LIBRARY_PATH"] = library("fakes/cuda") + ":" + library("fakes");
  // The daemon learns what a context costs from its own.
  const std::string wrapper = write(
      "daemon", "#!/bin/sh\necho $$ 256 >" + path("use") + "\nexec " + program("gpubudgetd") + " \"$@\"\n");
  std::filesystem::permissions(wrapper, std::filesystem::perms::all);
  start_daemon_at(wrapper, {"--headroom", "0", "--device", "0", "--context-idle", "never"});
  const std::string own = std::to_string(daemon().pid()) + " 256\n";
  ASSERT_EQ(ClusterClient(socket()).offer().at(0).bytes, 3840 * mib);
  const Cgroup first;
  const Cgroup second;
  EXPECT_THAT(cli({"open", first.directory(), "--reserve", "256M"}),
              ends(64, "a context alone takes 256.0 MiB"));
  open(first, {"--reserve", "1024M", "--name", "first"});
  open(second, {"--reserve", "2816M"});
  EXPECT_THAT(cli({"run", "--reserve", "2M", "true"}), ends(75));

  Child cuda = start(first.inside(under_env({}, {program("test-cuda-guest")})));
  EXPECT_EQ(cuda.ask("primary c"), "ok");
  EXPECT_EQ(cuda.ask("alloc a 100M"), "ok");
  EXPECT_EQ(cuda.ask("sizes"), "1024 1024 668");
  write("use", own + cuda.ask("pid") + " 500");
  ASSERT_TRUE(eventually([&] { return status().holders().at(0).overhead_bytes() == 400 * mib; }));
  EXPECT_THAT(cuda.ask("alloc b 526M"), StartsWith("error"));
  EXPECT_EQ(cuda.ask("alloc b 524M"), "ok");
  EXPECT_EQ(job_named("first").limit_bytes(), 1024 * mib);
  write("use", own + cuda.ask("pid") + " 1024");

  Child neighbour = holder_in(second);
  EXPECT_EQ(neighbour.ask("declare 2560M"), "ok");
  EXPECT_THAT(neighbour.ask("declare 2M"), StartsWith("refused"));
}

TEST_F(ClusterJobs, OnlyAnAdminOpensOrClosesOneAndNobodyResizesOrCancelsIt) {
  start_daemon();
  const Cgroup cgroup;
  EXPECT_THAT(cli({"open", cgroup.directory(), "--limit", "10M"}, first_user), ends(77, "only an admin"));
  const std::string id = open(cgroup, {"--reserve", "40M", "--user", "61001"});
  EXPECT_THAT(cli({"close", id}, first_user), ends(77, "only an admin"));
  EXPECT_THAT(cli({"limit", id, "80M"}), ends(77, "gpubudget close " + id));
  EXPECT_THAT(cli({"release", id}, first_user), ends(77, "is a cluster job"));
  EXPECT_THAT(cli({"cancel", id}).err, HasSubstr("is a cluster job"));
  EXPECT_EQ(device().reserved_bytes(), 40 * mib);

  const Child ordinary = running({"--name", "ordinary"}, first_user);
  EXPECT_THAT(cli({"close", id_of("ordinary")}), ends(64, "`gpubudget cancel` ends it"));
  must({"close", id});
  EXPECT_EQ(device().reserved_bytes(), 0U);
}

TEST_F(ClusterJobs, OpeningCanBeRepeatedAndEachMistakeIsNamed) {
  start_daemon();
  const Cgroup cgroup;
  const std::string id = open(cgroup, {"--reserve", "40M"});
  const std::string& directory = cgroup.directory();
  for (const std::string& typed : {directory, directory + "/", " " + directory + "\r"})
    EXPECT_EQ(cli({"open", typed, "--reserve", "40M"}).out, id + "\n") << typed;
  EXPECT_EQ(device().reserved_bytes(), 40 * mib);

  const Cgroup other;
  EXPECT_THAT(cli({"open", directory, "--reserve", "50M"}).err, HasSubstr("with other devices or sizes"));
  EXPECT_THAT(cli({"open", other.directory()}), ends(64, "Give --reserve"));
  EXPECT_THAT(cli({"open", other.directory(), "--reserve", "20M", "--limit", "10M"}), ends(64, "above"));
  EXPECT_THAT(cli({"open", other.directory(), "--limit", "20M", "--limit", "10M"}),
              ends(64, "once for each"));
  EXPECT_THAT(cli({"open", other.directory(), "--reserve", "200M", "--wait"}), ends(75));
  EXPECT_THAT(cli({"open", path(""), "--limit", "10M"}).err, HasSubstr("there is no cgroup"));
  EXPECT_THAT(cli({"open", "/", "--limit", "10M"}), ends(64, "the root cgroup"));
  EXPECT_THAT(status().jobs(), SizeIs(1));
}

TEST_F(ClusterJobs, AJobWithRootsHasTheirDescendantsAndLastsUntilTheLastRootEnds) {
  start_daemon();
  const Words step{"sh", "-c", "read go; \"$0\"; true", program("test-holder")};
  Child first = start(step, first_user);
  Child second = start(step, first_user);
  ClusterClient scheduler(socket());
  const auto open_for = [&](const Child& root) {
    return scheduler
        .open({.key = "batch/7",
               .allotments = {{device().index(), 40 * mib, 40 * mib}},
               .root_pid = static_cast<std::uint32_t>(root.pid())})
        .id;
  };
  EXPECT_EQ(open_for(first), open_for(second));
  first.say("go");
  second.say("go");
  EXPECT_EQ(first.ask("declare 30M"), "ok");
  EXPECT_THAT(second.ask("declare 20M"), StartsWith("refused"));
  first.finish();
  EXPECT_TRUE(comes_to_hold(0, 40 * mib));
  second.finish();
  EXPECT_TRUE(becomes_empty());
}

TEST_F(ClusterJobs, AHundredComeAndGoAndLeaveTheBooksAtZero) {
  start_daemon();
  for (int i = 0; i < 100; ++i) {
    // Each needs the room of the last, which the daemon has had no time to notice is gone.
    const Cgroup cgroup;
    open(cgroup, {"--reserve", "60M"});
    Child program = holder_in(cgroup);
    ASSERT_EQ(program.ask("declare 60M"), "ok") << i;
    program.finish();
  }
  EXPECT_TRUE(becomes_empty());
  EXPECT_EQ(device().available_bytes(), 100 * mib);
}

}  // namespace
}  // namespace gb::test
