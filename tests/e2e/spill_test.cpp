#include <csignal>
#include <future>
#include <gpubudget/gpubudget.hpp>

#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// Data sets of 25 MiB, in a budget that holds four. On a GPU each costs 26.
class Spilling : public Lab {
 protected:
  void start_with(const std::string& spill) {
    start_daemon({"--budget", "100M"});
    const bool rounds = device().type() != "cpu";
    stop_daemon(SIGTERM);
    start_daemon({"--budget", rounds ? "104M" : "100M", "--spill", spill});
  }
  static std::string data(int set) { return noise(25 * mib, set); }
  void load(int set) const {
    must({"alloc", "25M", "--name", std::to_string(set), "--spillable"});
    must({"put", std::to_string(set), write("in", data(set))});
  }
  [[nodiscard]] bool is_intact(int set) const {
    return cli({"get", std::to_string(set), "-"}).out == data(set);
  }
  [[nodiscard]] std::string on_host() const {
    std::string names;
    const pb::Snapshot now = status();
    for (const pb::Snapshot::Buffer& buffer : now.buffers()) names += buffer.resident() ? "" : buffer.name();
    return names;
  }
};

TEST_F(Spilling, FiveDataSetsWorkInTurnIntactAndTheLeastRecentlyUsedIsTheOneThatMoves) {
  start_with("100M");
  for (int set = 0; set < 5; ++set) load(set);
  EXPECT_EQ(device().spilled_bytes(), 25 * mib);
  EXPECT_THAT(cli({"status"}).out,
              AllOf(HasSubstr("spilled to the host 25.0 MiB"), testing::ContainsRegex("host +0\n")));
  for (int set = 0; set < 5; ++set) {
    EXPECT_EQ(on_host(), std::to_string(set));
    EXPECT_TRUE(is_intact(set));
  }
  Child user = start({program("test-attacher")});
  EXPECT_EQ(user.ask("attach 0"), "ok");
  EXPECT_EQ(user.ask("last-byte"), std::to_string(static_cast<unsigned char>(data(0).back())));
  EXPECT_LE(device().peak_bytes(), device().budget_bytes());
}

TEST_F(Spilling, ThatIsOffOrFullIsNamedInTheRefusalAndLeavesEveryBufferReadable) {
  start_with("0");
  for (int set = 0; set < 4; ++set) load(set);
  EXPECT_THAT(cli({"alloc", "25M", "--name", "4"}), ends(75, "spilling would make room, but it is off"));
  stop_daemon(SIGTERM);

  start_with("26M");
  for (int set = 0; set < 5; ++set) load(set);
  EXPECT_THAT(cli({"alloc", "25M", "--name", "5"}), ends(75, "the spill area is full"));
  EXPECT_THAT(start({program("test-attacher")}).ask("attach 0"), HasSubstr("the spill area is full"));
  EXPECT_TRUE(is_intact(0));
  EXPECT_EQ(on_host(), "0");
}

TEST_F(Spilling, ServesAnyKindOfRequestMovesNothingInVainAndNeverWhatIsAttached) {
  start_with("100M");
  for (int set = 0; set < 4; ++set) load(set);
  const gpubudget::Client client(socket());
  gpubudget::Attachment attached = client.open("0").attach().value();
  for (const char* other : {"1", "2", "3"}) must({"sum", other});
  EXPECT_THAT(cli({"run", "--reserve", "80M", "--", "true"}), ends(75));
  EXPECT_EQ(on_host(), "");

  Child program = guest({});
  EXPECT_EQ(program.ask("buffer 20M"), "ok");
  EXPECT_EQ(on_host(), "1");
  Child waiter = start(under({"--reserve", "80M", "--wait"}, {"true"}));
  ASSERT_TRUE(has_waiters(1));
  EXPECT_EQ(on_host(), "1");
  attached = {};
  EXPECT_THAT(waiter.finish(), ends(0));
  EXPECT_EQ(on_host(), "0123");
}

TEST_F(Spilling, ClientsThatWorkAtOnceOnMoreThanFitsEachFindWhatTheyWrote) {
  start_daemon({"--budget", "20M", "--spill", "100M"});
  std::vector<gpubudget::Buffer> buffers;
  buffers.reserve(5);
  for (int i = 0; i < 5; ++i)
    buffers.push_back(gpubudget::Client(socket()).create(8 * mib, "", GPUBUDGET_BUFFER_SPILLABLE).value());
  std::vector<std::future<int>> mismatches;
  mismatches.reserve(buffers.size());
  for (const gpubudget::Buffer& buffer : buffers) {
    mismatches.push_back(std::async(std::launch::async, [&buffer, seed = 100 * mismatches.size()] {
      int wrong = 0;
      for (std::size_t round = 0; round < 8; ++round) {
        const std::string written = noise(8 * mib, seed + round);
        std::string found(written.size(), '\0');
        buffer.write(0, written.data(), written.size());
        buffer.read(0, found.data(), found.size());
        wrong += found != written ? 1 : 0;
      }
      return wrong;
    }));
  }
  for (std::future<int>& each : mismatches) EXPECT_EQ(each.get(), 0);
  EXPECT_LE(device().peak_bytes(), 20 * mib);
}

}  // namespace
}  // namespace gb::test
