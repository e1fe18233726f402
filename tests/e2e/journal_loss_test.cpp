// Nothing is granted twice when the journal is deleted or cut, under a daemon or between two.
#include <chrono>
#include <csignal>
#include <filesystem>

#include "tests/support/journal_file.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The parameter is the signal that ends the first daemon.
class JournalLoss : public Lab, public testing::WithParamInterface<int> {
 protected:
  JournalLoss() {
    launch.environment["GPUBUDGET_RECONNECT"] = "5m";
    start_daemon();
  }

  // Its holder is stopped, so the next daemon can learn of the reservation only from the journal.
  void expect_a_reservation_to_survive(const std::function<void()>& lose_the_journal) {
    Child owner = holder();
    ASSERT_EQ(owner.ask("reserve 60M"), "ok");
    owner.suspend();
    lose_the_journal();
    EXPECT_TRUE(logs(daemon(), "writing it anew"));
    EXPECT_EQ(device().reserved_bytes(), 60 * mib);
    stop_daemon(GetParam());
    start_daemon();
    EXPECT_THAT(holder().ask("reserve 60M"), StartsWith("refused"));
    EXPECT_EQ(device().reserved_bytes(), 60 * mib);
  }
  // By the job's id.
  [[nodiscard]] std::map<std::uint64_t, Bytes> limits() const {
    std::map<std::uint64_t, Bytes> found;
    const pb::Snapshot now = status();
    for (const pb::Snapshot::Account& job : now.jobs()) {
      if (job.has_limit_bytes()) found[job.id()] = job.limit_bytes();
    }
    return found;
  }

  const std::string journal = path("socket.journal");
};
INSTANTIATE_TEST_SUITE_P(By, JournalLoss, testing::Values(SIGKILL, SIGTERM),
                         [](const auto& signal) { return signal.param == SIGKILL ? "Kill" : "Term"; });

TEST_P(JournalLoss, OneThatIsDeletedUnderTheDaemonIsWrittenAnew) {
  expect_a_reservation_to_survive([&] { std::filesystem::remove(journal); });
}

TEST_P(JournalLoss, OneThatIsTruncatedUnderTheDaemonIsWrittenAnew) {
  expect_a_reservation_to_survive(
      [&] { std::filesystem::resize_file(journal, std::filesystem::file_size(journal) / 2); });
}

TEST_P(JournalLoss, AfterOneIsCutInHalfNewRequestsWaitWhileLivingHoldersAndJobsClaimWhatIsTheirs) {
  // Seven reservations of 10 MiB, of both kinds in each half of the journal.
  std::vector<Child> programs;
  for (const char* limit : {"30M", "40M"}) {
    for (int i = 0; i < 2; ++i) ASSERT_EQ(programs.emplace_back(holder()).ask("reserve 10M"), "ok");
    programs.push_back(start(under({"--reserve", "10M", "--limit", limit}, {"sh", "-c", "echo in; cat"})));
    programs.back().hear();
  }
  Child last_job = guest({"--reserve", "10M", "--limit", "20M"});
  ASSERT_EQ(last_job.ask("buffer 4M"), "ok");
  const std::map<std::uint64_t, Bytes> limits_before = limits();
  ASSERT_THAT(limits_before, SizeIs(3));
  Child newcomer = holder();
  stop_daemon(GetParam());
  write("socket.journal", first_half_of_journal(read("socket.journal")));

  const auto before_the_start = std::chrono::steady_clock::now();
  start_daemon();
  EXPECT_THAT(daemon().errors(), HasSubstr("cut short"));
  ASSERT_THAT(newcomer.ask("reserve 32M"), StartsWith("refused"));
  EXPECT_GE(std::chrono::steady_clock::now() - before_the_start, std::chrono::seconds(3));
  EXPECT_TRUE(comes_to_hold(4 * mib, 66 * mib));
  EXPECT_EQ(limits(), limits_before);
  EXPECT_EQ(last_job.ask("leak 2M"), "8 -4");

  last_job.finish();
  for (Child& each : programs) EXPECT_THAT(each.finish(), ends(0));
  EXPECT_TRUE(becomes_empty());
}

}  // namespace
}  // namespace gb::test
