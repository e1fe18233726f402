// What a release spoke and stored, which every later one must accept. The files in 0.1/ and 0.2/ never
// change.
#include <sys/socket.h>

#include <csignal>
#include <fstream>
#include <regex>

#include "client/session/channel.hpp"
#include "daemon/journal/format.hpp"
#include "daemon/reports/metrics_page.hpp"
#include "proto/wire/credit_page.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class Release : public Lab {
 protected:
  static std::string fixture(const std::string& name) { return GPUBUDGET_FIXTURES "/" + name; }
  static std::string contents_of(const std::string& name) {
    return read_file(fixture(name), mib).value_or("");
  }

  // Only what ties the journal to a machine and to processes is brought up to date.
  void start_from_journal(const std::string& name, const Child& heir, const Words& options) {
    start_daemon(options);
    stop_daemon(SIGKILL);
    const journal::Record machine = journal::replay(read("socket.journal")).records.begin()->second;
    std::string batch;
    for (auto& [key, record] : journal::replay(contents_of(name)).records) {
      if (record.has_machine()) record = machine;
      if (record.has_session()) {
        record.mutable_session()->set_pid(heir.pid());
        record.mutable_session()->clear_start_ticks();
      }
      const std::string encoded = record.SerializeAsString();
      journal::add_change(batch, key, &encoded);
    }
    journal::seal_batch(batch);
    write("socket.journal", std::string(journal::first_line) + batch);
    start_daemon(options);
  }
};

class EachRelease : public Release, public testing::WithParamInterface<std::string> {
 protected:
  static Words lines_of(const std::string& name) {
    Words lines;
    std::ifstream file(fixture("0." + GetParam() + "/" + name));
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    EXPECT_THAT(lines, Not(IsEmpty()));
    return lines;
  }
};
INSTANTIATE_TEST_SUITE_P(Minor, EachRelease, testing::Values("1", "2"),
                         [](const auto& each) { return each.param; });

// Each line is a request's frame in hexadecimal and how its reply begins; an empty one starts a connection.
TEST_P(EachRelease, ItsFramesGetTheSameAnswers) {
  start_daemon();
  std::optional<Channel> channel;
  FrameDecoder decoder(max_reply_bytes);
  for (const std::string& line : lines_of("frames.txt")) {
    if (line.empty() || !channel) channel.emplace(socket());
    if (line.empty()) continue;
    std::vector<std::byte> frame;
    for (std::size_t at = 0; at < line.find(' '); at += 2)
      frame.push_back(static_cast<std::byte>(std::stoi(line.substr(at, 2), nullptr, 16)));
    write_fully(channel->socket(), frame, "a frame");

    std::optional<std::string_view> answer;
    while (!(answer = decoder.next())) {
      const std::span<char> space = decoder.space();
      iovec data{space.data(), space.size()};
      std::array<cmsghdr, 2> control{};  // a credit page that is not taken would look like an exec
      msghdr header{
          .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
      const ssize_t count = recvmsg(channel->socket(), &header, MSG_CMSG_CLOEXEC);
      ASSERT_GT(count, 0) << line;
      decoder.commit(count);
    }
    pb::Reply reply;
    ASSERT_TRUE(reply.ParseFromString(std::string(*answer)));
    EXPECT_THAT(one_line_text(reply), StartsWith(line.substr(line.find(' ') + 1)));
  }
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Release, TheJournalOfZeroOnePutsEverythingBackOnTheBooks) {
  const Child heir = start({"cat"});
  start_from_journal("0.1/journal", heir, {"--budget", "100M"});
  const pb::Snapshot now = status();
  EXPECT_EQ(now.devices(0).used_bytes(), 24 * mib);      // 2 declared, 14 unspent, and 8 attached
  EXPECT_EQ(now.devices(0).reserved_bytes(), 30 * mib);  // 6, and the rest of a job's 40
  ASSERT_THAT(now.jobs(), SizeIs(3));
  EXPECT_EQ(now.jobs(1).limit_bytes(), 50 * mib);
  EXPECT_EQ(now.jobs(2).parent(), now.jobs(1).id());
  EXPECT_EQ(now.jobs(2).limit_bytes(), 30 * mib);
  ASSERT_THAT(now.buffers(), SizeIs(1));
  EXPECT_EQ(now.buffers(0).name(), "données");
  EXPECT_EQ(now.buffers(0).shared_with(), "all");
  EXPECT_EQ(now.buffers(0).attachments(), 1);
}

TEST_F(Release, TheJournalOfZeroTwoBringsBackItsQueuedParkedAndClusterJobsAndItsDrains) {
  use_fake_opencl();
  write("socket.drains", contents_of("0.2/drains"));
  const Child heir = start({"cat"});
  start_from_journal("0.2/journal", heir, {"--budget", "100M", "--context-idle", "0"});
  const pb::Snapshot now = status();
  std::map<std::string, pb::Snapshot::Account> jobs;
  for (const auto& job : now.jobs()) jobs[job.name()] = job;
  EXPECT_EQ(jobs["paper"].priority(), "high");
  EXPECT_EQ(jobs["paper"].reserved_bytes(), 60 * mib);
  EXPECT_EQ(jobs["notebook"].state(), "parked");
  EXPECT_EQ(jobs["notebook"].parked_bytes(), 20 * mib);
  EXPECT_EQ(jobs["web"].user(), "(cluster)");
  EXPECT_EQ(jobs["web"].limit_bytes(), 20 * mib);
  EXPECT_EQ(now.devices(0).reserved_bytes(), 70 * mib);
  ASSERT_THAT(now.waiters(), SizeIs(1));
  EXPECT_EQ(now.waiters(0).name(), "sweep");
  EXPECT_EQ(now.waiters(0).priority(), "low");
  EXPECT_EQ(now.waiters(0).wanted_bytes(), 50 * mib);
  EXPECT_EQ(now.devices(1).drain_reason(), "fan noise");
}

TEST_F(Release, AHistoryOfFormatOneOpensWhole) {
  write("history.db", contents_of("0.2/history.db"));
  start_daemon();
  const auto past = parse<pb::History>(cli({"history", "--json"}).out);
  ASSERT_THAT(past.jobs(), SizeIs(10));
  EXPECT_EQ(one_line_text(past.jobs(9)),
            R"(id: 7 user: "bob" name: "paper" device: 0 peak_bytes: 7516192768 reserved_bytes: 10737418240 )"
            "byte_seconds: 33006823669 waited_seconds: 0.084 ran_seconds: 3.074 exit_code: 143 "
            R"(ended_ms: 1798562130611 cancelled_by: "root")");
  EXPECT_FALSE(past.jobs(1).has_device());
  EXPECT_EQ(past.jobs(1).refusals(), 1U);
  const auto totals = parse<pb::History>(cli({"history", "--json", "--by", "user"}).out);
  ASSERT_THAT(totals.totals(), SizeIs(2));
  EXPECT_EQ(totals.totals(0).jobs(), 7U);
  EXPECT_THAT(cli({"wait", "5"}), ends(75));
}

TEST_F(Release, TheConfigurationOfZeroOneMeansTheSame) {
  use_fake_opencl();
  start_daemon({"--config", fixture("0.1/gpubudget.toml"), "--socket", socket(), "--state-dir", path(""),
                "--metrics", "off"});
  const pb::Snapshot now = status();
  EXPECT_EQ(now.devices(0).budget_bytes(), 2 * gib);
  EXPECT_EQ(now.devices(1).budget_bytes(), gib);
  EXPECT_EQ(now.devices(1).spill_limit_bytes(), 8 * gib);
  EXPECT_EQ(now.devices(0).reserved_bytes(), 100 * mib);
  EXPECT_EQ(now.users(0).limit_bytes(), 500'000'000);
  EXPECT_EQ(now.groups(0).limit_bytes(), 1536 * mib);
  Child job = guest({});
  job.ask("buffer 2M");
  EXPECT_EQ(status().jobs(0).limit_bytes(), 512 * mib);
}

TEST_F(Release, TheConfigurationOfZeroTwoMeansTheSame) {
  use_fake_opencl();
  write("config.toml", std::regex_replace(contents_of("0.2/gpubudget.toml"), std::regex(R"(user\.0)"),
                                          "user." + std::to_string(getuid())));
  start_daemon({"--config", path("config.toml")});
  EXPECT_THAT(cli({"run", "--reserve", "200M", "--device", "0", "true"}), ends(0));
  EXPECT_THAT(cli({"run", "--reserve", "200M", "--device", "0,1", "true"}), ends(75, "300.0 MiB"));
  EXPECT_THAT(cli({"run", "--priority", "normal", "true"}), ends(77));
  EXPECT_THAT(cli({"run", "--no-park", "true"}), ends(77));
  EXPECT_FALSE(std::filesystem::exists(path("history.db")));
  EXPECT_EQ(status().groups(0).limit_bytes(), 512 * mib);
}

TEST_P(EachRelease, ItsSymbolsAreExportedAndItsFlagsListed) {
  const std::string symbols =
      start({"nm", "--dynamic", "--defined-only", library("libgpubudget.so.0")}).finish().out;
  for (const std::string& symbol : lines_of("symbols.txt"))
    EXPECT_THAT(symbols, HasSubstr(" T " + symbol + "\n"));
  for (const std::string& line : lines_of("flags.txt")) {
    Words command;
    Words flags;
    for (const std::string_view word : split(line, ' '))
      (word.starts_with("--") ? flags : command).emplace_back(word);
    command.front() = program(command.front());
    const Outcome help = start(command + Words{"--help"}).finish();
    EXPECT_THAT(help, ends(0));
    for (const std::string& flag : flags)
      EXPECT_THAT(help.out, testing::ContainsRegex(flag + "[^a-z-]")) << line;
  }
}

TEST_P(EachRelease, ItsMetricsKeepTheirNamesAndTypes) {
  const std::string page = metrics_page({}, {}, {});
  for (const std::string& line : lines_of("metrics.txt"))
    EXPECT_THAT(page, HasSubstr("# TYPE " + line + "\n"));
}

TEST_F(Release, ItsCreditPageHasTheSameLayout) {
  std::array<std::uint64_t, credit_page_bytes / 8> words{};
  CreditPage page{};
  CreditLine& line = page.lines[1];
  line.take_back(true);
  line.deposit(9);
  ASSERT_TRUE(line.try_spend(2));
  line.set_ceiling(5);
  page.tally.add(3);
  std::memcpy(words.data(), static_cast<const void*>(&page), sizeof page);
  EXPECT_THAT(std::span(words).subspan(8, 4), testing::ElementsAre(std::uint64_t{1} << 63U | 7U, 7, 5, 9));
  EXPECT_THAT(std::span(words).subspan(512, 7), testing::ElementsAre(3, 0, 0, 0, 0, 1, 3));
  // Since 0.2.
  EXPECT_EQ(offsetof(CreditPage, stop_order), 5128U);
  EXPECT_EQ(offsetof(CreditPage, park_obstacle), 5129U);
  EXPECT_EQ(offsetof(CreditPage, idle_plus_one), 5136U);
}

}  // namespace
}  // namespace gb::test
