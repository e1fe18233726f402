#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

using Daemon = Lab;

TEST_F(Daemon, GivesTwelveOfFortyRacingProcessesEightMiBEachAndTellsTheRestWhy) {
  start_daemon();
  std::vector<Child> racers;
  racers.reserve(40);
  for (int i = 0; i < 40; ++i) racers.push_back(holder());
  for (int round = 0; round < 10; ++round) {
    for (const Child& racer : racers) racer.say(round % 2 == 0 ? "create 8M" : "declare 8M");
    Words answers;
    for (Child& racer : racers) answers.push_back(racer.hear());
    EXPECT_THAT(answers, testing::Contains("ok").Times(12));
    EXPECT_THAT(answers, testing::Contains(AllOf(HasSubstr("cannot allocate 8.0 MiB"),
                                                 HasSubstr("over the device's budget")))
                             .Times(28));
    EXPECT_EQ(used(), 96 * mib);
    for (Child& racer : racers) racer.ask("drop");
  }
  EXPECT_EQ(used(), 0);
}

TEST_F(Daemon, ARefusalNamesTheLimitTheFiguresAndTheHoldersAndIsRemembered) {
  start_daemon();
  Child a = holder();
  EXPECT_EQ(a.ask("create 70M"), "ok");
  const std::string held = "held by test-holder (pid " + std::to_string(a.pid()) + ") 70.0 MiB";
  EXPECT_THAT(cli({"alloc", "50M", "--name", "b"}),
              ends(75, "budget 100.0 MiB, available 30.0 MiB\n  " + held + "\n  add --wait"));
  EXPECT_EQ(used(), 70 * mib);
  EXPECT_THAT(cli({"refusals"}).out, HasSubstr(held));
  const auto log = parse<pb::RefusalLog>(cli({"refusals", "--json"}).out);
  ASSERT_THAT(log.refusals(), SizeIs(1));
  EXPECT_EQ(log.refusals(0).wanted_bytes(), 50 * mib);
  EXPECT_EQ(log.refusals(0).blocked_by(), "device");
}

TEST_F(Daemon, TakesEveryKindOfClaimBackFromAKilledHolderThoughItsChildHasTheSocket) {
  start_daemon();
  Child victim = holder();
  for (const char* claim : {"reserve 60M", "declare 10M", "create 20M"}) EXPECT_EQ(victim.ask(claim), "ok");
  victim.ask("fork-idle");
  EXPECT_EQ(device().reserved_bytes(), 30 * mib);
  victim.signal(SIGKILL);
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Daemon, ServesOthersWhileClientsAreStoppedAndKilledInMidRequest) {
  start_daemon();
  Child steady = holder();
  for (int i = 0; i < 20; ++i) {
    Child victim = holder();
    victim.ask("churn 20M");
    for (int pause = 0; pause < i; ++pause) steady.ask("available");
    victim.signal(i % 2 == 0 ? SIGSTOP : SIGKILL);
    EXPECT_EQ(steady.ask("create 60M 30000"), "ok");
    steady.ask("drop");
  }
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Daemon, AdmitsThreeHundredProgramsThatStartTogether) {
  start_daemon({"--budget", "600M"});
  std::vector<Child> programs;
  programs.reserve(300);
  for (int i = 0; i < 300; ++i) programs.push_back(holder());
  for (const Child& each : programs) each.say("declare 2M");
  for (Child& each : programs) EXPECT_EQ(each.hear(), "ok");
  EXPECT_THAT(status().holders(), SizeIs(300));
  const std::string text = cli({"status"}).out;
  EXPECT_THAT(text, HasSubstr("and 285 more"));
  EXPECT_LT(std::ranges::count(text, '\n'), 80);
  EXPECT_THAT(cli({"status", "--all"}).out, Not(HasSubstr(" more")));
}

TEST_F(Daemon, RefusesToStartTwiceReplacesAStaleSocketAndCleansUp) {
  start_daemon();
  EXPECT_THAT(start({program("gpubudgetd")}).finish(), ends(1, "already running"));
  must({"alloc", "2M", "--name", "a"});
  stop_daemon(SIGKILL);
  EXPECT_THAT(cli({"status"}), ends(69, "no daemon is running"));
  start_daemon();
  Child busy = holder();
  busy.ask("churn 40M");
  Child waiter = holder();
  waiter.say("create 100M 60000");
  EXPECT_THAT(stop_daemon(SIGTERM), ends(0));
  EXPECT_FALSE(std::filesystem::exists(socket()));
  EXPECT_THAT(waiter.hear(),
              testing::AnyOf("ok", HasSubstr("connection to the daemon was lost"), HasSubstr("no daemon")));
}

TEST_F(Daemon, NeverRemovesWhatIsNotASocket) {
  write("socket", "precious");
  EXPECT_THAT(start({program("gpubudgetd")}).finish(), ends(1, "is not a socket"));
  EXPECT_EQ(read("socket"), "precious");
}

TEST_F(Daemon, NamesTheCauseOfBadOptions) {
  const auto with = [&](const Words& options) {
    return start(Words{program("gpubudgetd")} + options).finish();
  };
  EXPECT_THAT(with({"--budget", "lots"}), ends(64, "--budget: 'lots' is not a size"));
  EXPECT_THAT(with({"--frobnicate"}), ends(64, "--frobnicate"));
  EXPECT_THAT(with({"--socket", path(std::string(200, 's'))}), ends(64, "too long"));
  EXPECT_THAT(with({"--budget", "100T"}), ends(78, "too large for device"));
  EXPECT_THAT(with({"--device", "abacus"}), ends(78, "no device matches 'abacus'"));
  EXPECT_THAT(with({"--config", path("missing")}), ends(78, "No such file"));
  EXPECT_THAT(with({"--check-config", "--config", write("bad", "\nbugdet = \"1G\"")}),
              ends(78, "bad:2: unknown key 'bugdet'; did you mean 'budget'?"));
  EXPECT_THAT(with({"--check-config", "--config", write("odd", "[user.no-such-user]")}), ends(0, "warning"));
}

TEST_F(Daemon, UndoesTheChargeWhenTheDriverFailsAndBlamesTheDriver) {
  use_fake_opencl();
  start_daemon({"--budget", "100M", "--context-idle", "0"});
  EXPECT_THAT(cli({"alloc", "8M", "--name", "a"}), ends(1, "the driver failed"));
  EXPECT_TRUE(becomes_empty());
  EXPECT_THAT(cli({"refusals"}).out, HasSubstr("nothing has been refused"));
  EXPECT_THAT(cli({"sum", "a"}), ends(1, "no buffer named 'a'"));
}

TEST_F(Daemon, GivesUpAnIdleContextAndOpensItAgainOnDemand) {
  start_daemon({"--budget", "100M", "--context-idle", "10ms"});
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(eventually([&] { return !device().context_open(); }));
    must({"alloc", "2M", "--name", "a"});
    EXPECT_TRUE(device().context_open());
    must({"free", "a"});
  }
}

TEST_F(Daemon, ReportsJsonWithTheContractsKeysNumbersAndNulls) {
  start_daemon();
  Child a = holder();
  a.ask("create 60M");
  const Child b = holder();
  b.say("declare 60M 60000");
  ASSERT_TRUE(has_waiters(1));
  const auto report = nlohmann::json::parse(cli({"status", "--json"}).out);
  for (const auto& [list, keys] : std::map<std::string, Words>{
           {"devices",
            {"index", "name", "type", "uuid", "pci_address", "global_bytes", "max_alloc_bytes",
             "budget_bytes", "used_bytes", "reserved_bytes", "available_bytes", "peak_bytes", "spilled_bytes",
             "unmanaged_bytes"}},
           {"holders", {"pid", "user", "command", "job", "device", "used_bytes", "overhead_bytes"}},
           {"jobs", {"id", "user", "device", "used_bytes", "reserved_bytes", "limit_bytes", "peak_bytes"}},
           {"users", {"name", "device", "used_bytes", "reserved_bytes", "limit_bytes", "peak_bytes"}},
           {"buffers", {"name", "user", "device", "size_bytes", "resident"}},
           {"waiters", {"pid", "user", "job", "device", "wanted_bytes", "blocked_by"}}}) {
    for (const std::string& key : keys)
      EXPECT_TRUE(report.at(list).at(0).contains(key)) << list << "." << key;
  }
  EXPECT_EQ(report["devices"][0]["used_bytes"], 60 * mib);
  EXPECT_EQ(report["waiters"][0]["blocked_by"], "device");
  EXPECT_TRUE(report["jobs"][0]["limit_bytes"].is_null());
  EXPECT_TRUE(report["groups"].is_array() && report["unmanaged"].is_array());
}

TEST_F(Daemon, ShowsAHostileCommandNameAsText) {
  start_daemon();
  std::filesystem::create_symlink(program("test-holder"), path("\033[2J\n\xff\""));
  Child hostile = start({path("\033[2J\n\xff\"")});
  hostile.ask("declare 100M");
  EXPECT_EQ(status().holders(0).command(), "\\x1b[2J\\x0a\\xff\"");
  EXPECT_THAT(cli({"status"}).out + cli({"alloc", "2M", "--name", "a"}).err, Not(HasSubstr("\033")));
}

TEST_F(Daemon, TellsACommandNameFromTheFieldsAfterItInProcStat) {
  start_daemon();
  std::filesystem::create_symlink(program("test-holder"), path("(a) T 1 (b)"));
  Child holder = start({path("(a) T 1 (b)")});
  holder.ask("declare 100M");
  EXPECT_EQ(status().holders(0).command(), "(a) T 1 (b)");
}

}  // namespace
}  // namespace gb::test
