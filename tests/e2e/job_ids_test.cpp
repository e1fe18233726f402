// A job's id is never used twice on one state directory.
#include <csignal>
#include <gpubudget/gpubudget.hpp>

#include "tests/support/journal_file.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class JobIds : public Lab {
 protected:
  JobIds() {
    start_daemon();
    expect_new_ids();
  }

  // Of three jobs that have all ended when this returns: two under `run`, and a program that is its own job.
  void expect_new_ids() {
    for (int i = 0; i < 2; ++i) {
      must({"run", "--summary=" + path("summary"), "--", "true"});
      expect_new(parse<pb::Summary>(read("summary")).job());
    }
    Child program = holder();
    EXPECT_EQ(program.ask("declare 2M"), "ok");
    expect_new(status().jobs().at(0).id());
    program.finish();
    EXPECT_TRUE(becomes_empty());
  }

 private:
  void expect_new(std::uint64_t id) {
    EXPECT_GT(id, highest_);
    highest_ = std::max(highest_, id);
  }

  std::uint64_t highest_ = 0;
};

TEST_F(JobIds, GoOnRisingAfterCleanStopsEvenOfADaemonThatRanNoJob) {
  for (int i = 0; i < 2; ++i) {
    stop_daemon(SIGTERM);
    start_daemon();
  }
  expect_new_ids();
}

TEST_F(JobIds, GoOnRisingAfterACrashHoweverManyJobsCameBeforeIt) {
  for (const int jobs : {0, 2500}) {
    for (int i = 0; i < jobs; ++i) (void)gpubudget::Client(socket()).available();
    expect_new_ids();
    stop_daemon(SIGKILL);
    start_daemon();
    expect_new_ids();
  }
}

TEST_F(JobIds, GoOnRisingAfterARebootThoughNothingElseInTheJournalStillHolds) {
  Child before_the_reboot = holder();
  ASSERT_EQ(before_the_reboot.ask("reserve 20M"), "ok");
  before_the_reboot.suspend();
  stop_daemon(SIGKILL);
  write("socket.journal", journal_of_another_boot(read("socket.journal")));
  start_daemon();
  ASSERT_EQ(device().reserved_bytes(), 0);
  expect_new_ids();
}

}  // namespace
}  // namespace gb::test
