// What only a real NVIDIA driver can say.
#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class RealGpu : public Lab {
 protected:
  void SetUp() override {
    start_daemon({});
    if (!device().has_unmanaged_bytes() || !device().attachable()) GTEST_SKIP() << "this needs an NVIDIA GPU";
  }

  [[nodiscard]] double driver_mib_of(const std::string& pid) const {
    const std::string rows =
        "\n" + start({"nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"})
                   .finish()
                   .out;
    return std::stod(rows.substr(rows.find("\n" + pid + ",") + pid.size() + 2));
  }
};

TEST_F(RealGpu, OneContextIsSetAsideForAProcessHoweverOftenItReserves) {
  Child program = holder();
  const Bytes before = device().available_bytes();
  program.ask("reserve 2M 0 0");
  const Bytes after_one = device().available_bytes();
  ASSERT_GT(before - after_one, 100 * mib);
  for (int i = 0; i < 10; ++i) program.ask("reserve 2M 0 0");
  EXPECT_LT(after_one - device().available_bytes(), before - after_one);
}

TEST_F(RealGpu, TheLedgerIsWithinTwoPercentOfTheDriverForTouchedBuffersOfAnySize) {
  Child job = guest({});
  job.ask("buffer 2M");
  job.ask("touch");
  const std::string pid = job.ask("pid");
  for (const auto& [size, count] :
       {std::pair{100 * kib, 4000}, {700 * kib, 1000}, {mib + 1, 500}, {33 * mib + 7, 40}}) {
    const double driver_before = driver_mib_of(pid);
    const Bytes ledger_before = used();
    for (int i = 0; i < count; ++i) job.ask("buffer " + std::to_string(size));
    EXPECT_EQ(job.ask("touch"), "ok");
    const double ratio =
        static_cast<double>(used() - ledger_before) / mib / (driver_mib_of(pid) - driver_before);
    RecordProperty("ledger_over_driver_at_" + std::to_string(size), std::to_string(ratio));
    EXPECT_NEAR(ratio, 1, 0.02) << size;
  }
}

TEST_F(RealGpu, ABufferThatIsTakenOverFromTheLastDaemonCountsOnceAndGoesWhenItIsFreed) {
  stop_daemon(SIGTERM);
  use_manager();
  start_daemon({});
  must({"alloc", "8G", "--name", "a"});
  stop_daemon(SIGKILL);
  start_daemon({});
  EXPECT_EQ(used(), 8 * gib);
  EXPECT_LT(device().unmanaged_bytes(), 4 * gib) << cli({"status"}).out;
  must({"free", "a"});
  stop_daemon(SIGTERM);
  start_daemon({});
  EXPECT_LT(device().unmanaged_bytes(), 4 * gib) << cli({"status"}).out;
}

TEST_F(RealGpu, UngovernedPyTorchIsListedAndLowersWhatIsAvailableBesideUntouchedBuffers) {
  if (device().available_bytes() < 50 * gib || start({"python3", "-c", "import torch"}).finish().code != 0) {
    GTEST_SKIP() << "this needs PyTorch and a large card";
  }
  Child governed = guest({});
  EXPECT_EQ(governed.ask("buffer 12288M"), "ok");
  Child stranger = start({"python3", "-uc",
                          "import torch; torch.ones(1, device='cuda'); print(); input(); "
                          "x = torch.empty(10 << 30, dtype=torch.uint8, device='cuda'); print(); input()"});
  stranger.hear();
  const Bytes before = device().available_bytes();
  stranger.ask("");
  const auto taken = std::chrono::steady_clock::now();
  ASSERT_TRUE(eventually([&] { return device().available_bytes() <= before - 10 * gib; }));
  RecordProperty("noticed_after_ms",
                 static_cast<int>((std::chrono::steady_clock::now() - taken) / std::chrono::milliseconds(1)));
  using Row = pb::Snapshot::Holder;
  EXPECT_THAT(status().unmanaged(),
              testing::Contains(AllOf(testing::Property(&Row::pid, stranger.pid()),
                                      testing::Property(&Row::used_bytes, testing::Ge(10 * gib)))));
}

}  // namespace
}  // namespace gb::test
