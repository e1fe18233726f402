#include "daemon/journal/disk_file.hpp"

#include "tests/support/lab.hpp"
#include "tests/unit/throws.hpp"

namespace gb::test {
namespace {

class Journalling : public Lab {
 protected:
  Journalling() { journal.write_to(&disk); }

  void put(Journal::Entry& entry, std::uint64_t job) {
    journal::Record record;
    record.mutable_job()->set_id(job);
    journal.put(entry, record);
  }
  static std::vector<std::uint64_t> jobs_in(const std::string& file) {
    std::vector<std::uint64_t> ids;
    for (const auto& [key, record] : journal::replay(file).records) ids.push_back(record.job().id());
    return ids;
  }
  // Three commits, and the file's size after each.
  std::vector<std::size_t> write_history() {
    std::vector<std::size_t> sizes;
    const auto commit = [&] {
      EXPECT_TRUE(journal.try_commit());
      sizes.push_back(read("journal").size());
    };
    put(a, 1);
    commit();
    put(a, 2);
    put(b, 3);
    commit();
    a = {};
    commit();
    return sizes;
  }

  DiskFile disk{path("journal")};
  Journal journal;
  Journal::Entry a;
  Journal::Entry b;
};

TEST_F(Journalling, AFileCutShortAnywhereGivesTheLastWholeCommit) {
  const std::vector<std::size_t> sizes = write_history();
  const std::vector<std::vector<std::uint64_t>> states{{}, {1}, {2, 3}, {3}};
  const std::string file = read("journal");
  for (std::size_t size = journal::first_line.size(); size <= file.size(); ++size)
    EXPECT_EQ(jobs_in(file.substr(0, size)),
              states.at(std::ranges::upper_bound(sizes, size) - sizes.begin()));
}

TEST_F(Journalling, ACompactedFileThatIsCutAnywhereSaysSoAndKeepsTheRecordsBeforeTheCut) {
  put(a, 1);
  put(b, 2);
  ASSERT_TRUE(journal.try_commit());
  const std::string file = read("journal");
  EXPECT_FALSE(journal::replay(file).is_cut_short);
  for (std::size_t size = 0; size < file.size(); ++size)
    EXPECT_TRUE(journal::replay(file.substr(0, size)).is_cut_short) << size;
  EXPECT_THAT(jobs_in(file.substr(0, file.size() - 1)), testing::ElementsAre(1));
}

TEST_F(Journalling, AnyFlippedBitIsNoticed) {
  write_history();
  const std::string file = read("journal");
  for (std::size_t bit = 0; bit < 8 * file.size(); ++bit) {
    std::string damaged = file;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1U << bit % 8));
    EXPECT_THAT([&] { jobs_in(damaged); }, throws(Cause::invalid, "it")) << bit;
  }
}

TEST_F(Journalling, WhatCannotBeBelievedIsRefusedWithTheReason) {
  EXPECT_THAT(DiskFile(path("missing")).read().records, IsEmpty());
  EXPECT_THAT([&] { (void)DiskFile(write("later", "gpubudget journal 2\n")).read(); },
              throws(Cause::bad_config, "a later version"));
  EXPECT_THAT([&] { (void)DiskFile(write("other", "budget = 1")).read(); },
              throws(Cause::bad_config, "not a journal"));
  EXPECT_THAT([&] { (void)DiskFile(path("")).read(); }, throws(Cause::bad_config, "not a plain file"));
}

TEST_F(Journalling, StaysBoundedAndErasesNothingOnceClosed) {
  put(b, 7);
  std::uintmax_t largest = 0;
  for (std::uint64_t job = 1; job <= 120'000; ++job) {
    put(a, job);
    EXPECT_TRUE(journal.try_commit());
    if (job % 100 == 0) largest = std::max(largest, std::filesystem::file_size(path("journal")));
  }
  EXPECT_LT(largest, Journal::usual_slack_bytes + kib);
  journal.write_to(nullptr);
  a = {};
  EXPECT_TRUE(journal.try_commit());
  EXPECT_THAT(jobs_in(read("journal")), testing::ElementsAre(7, 120'000));
}

}  // namespace
}  // namespace gb::test
