#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>
#include <gpubudget/gpubudget.hpp>

#include "client/session/transfer.hpp"
#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class Attaching : public Lab {
 protected:
  [[nodiscard]] Child attacher() const { return start({program("test-attacher")}); }
};

TEST_F(Attaching, TwoProcessesRunTheirOwnKernelsOnOneBufferAndItIsChargedOnce) {
  start_daemon();
  must({"alloc", "60M", "--name", "a"});
  Child first = attacher();
  Child second = start(under({"--limit", "2M"}, {program("test-attacher")}));
  EXPECT_EQ(first.ask("attach a"), "ok");
  EXPECT_EQ(second.ask("attach a"), "ok");
  first.ask("add 3");
  EXPECT_EQ(second.ask("last-byte"), "3");
  second.ask("add 4");
  EXPECT_EQ(first.ask("last-byte"), "7");
  EXPECT_TRUE(cli({"get", "a", "-"}).out == std::string(60 * mib, '\7'));
  EXPECT_EQ(used(), 60 * mib);
  EXPECT_EQ(status().buffers(0).attachments(), 2);
}

TEST_F(Attaching, ACudaProgramWorksOnTheSameBufferAndTheDriverCountsItOnce) {
  start_daemon({"--budget", "4G"});
  if (!device().has_unmanaged_bytes() || !device().attachable()) GTEST_SKIP() << "this needs an NVIDIA GPU";
  must({"alloc", "2M", "--name", "small"});
  Child job = start(under({"--limit", "2M"}, {program("test-attacher")}));
  job.ask("attach small");
  job.ask("add 1");
  EXPECT_EQ(job.ask("cuda-add small 5"), "ok");
  EXPECT_EQ(job.ask("last-byte"), "6");

  const auto driver_mib = [&] {
    return std::stol(
        start({"nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"}).finish().out);
  };
  const long before = driver_mib();
  must({"alloc", "2G", "--name", "large"});
  job.ask("attach large");
  job.ask("add 1");
  EXPECT_NEAR(static_cast<double>(driver_mib() - before), 2048, 40);
  EXPECT_TRUE(eventually([&] { return device().unmanaged_bytes() / mib < static_cast<Bytes>(before) + 40; }));
  job.ask("detach");
  must({"free", "large"});
  EXPECT_TRUE(eventually([&] { return driver_mib() < before + 40; }));
}

TEST_F(Attaching, ABufferThatIsFreedStaysChargedUntilItsLastUserDetachesOrIsKilled) {
  start_daemon();
  must({"alloc", "10M", "--name", "a"});
  Child polite = attacher();
  Child doomed = attacher();
  polite.ask("attach a");
  doomed.ask("attach a");
  must({"free", "a"});
  polite.ask("detach");
  EXPECT_TRUE(eventually([&] { return status().buffers(0).attachments() == 1; }));
  EXPECT_EQ(doomed.ask("add 1"), "ok");
  EXPECT_EQ(used(), 10 * mib);
  doomed.signal(SIGKILL);
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Attaching, LeaksNoDescriptor) {
  start_daemon();
  must({"alloc", "2M", "--name", "a"});
  Child user = attacher();
  const auto descriptors_after = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      for (const char* step : {"attach a", "add 1", "detach"}) EXPECT_EQ(user.ask(step), "ok");
    }
    return std::stoi(user.ask("descriptors"));
  };
  const int at_first = descriptors_after(2);
  EXPECT_LT(descriptors_after(30), at_first + 5);
}

TEST_F(Attaching, SaysWhyWhereItCannotBeDone) {
  start_daemon();
  const gpubudget::Client client(socket());
  EXPECT_TRUE(client.devices().at(0).attachable);
  EXPECT_THAT([&] { (void)client.create(2 * mib)->attach(); },
              testing::ThrowsMessage<gpubudget::Error>(HasSubstr("not attachable")));
  stop_daemon(SIGTERM);
  use_fake_opencl();
  start_daemon({"--context-idle", "0"});
  EXPECT_FALSE(gpubudget::Client(socket()).devices().at(0).attachable);
}

TEST_F(Attaching, TheExampleRunsAndItsJobLeavesNothingBehind) {
  start_daemon();
  const Outcome outcome = start(under({}, {"sh", "-c", "$0 consume 2 & $0 consume 3 & $0 produce; wait",
                                           program("example-share")}))
                              .finish();
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("524288 multiples of 2\n"), HasSubstr("349526 multiples of 3\n")))
      << outcome;
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Attaching, AJobsBufferOutlivesItsMakerAndGoesWhenTheJobIsKilled) {
  start_daemon();
  EXPECT_THAT(cli({"alloc", "2M", "--name", "a", "--lifetime", "job"}), ends(64, "only inside"));
  {
    Child job =
        start(under({}, {"sh", "-c", "$0 alloc 2M --name a --lifetime job; cat", program("gpubudget")}));
    job.hear();
    must({"sum", "a"});
  }
  EXPECT_TRUE(becomes_empty());
  EXPECT_THAT([&] { (void)gpubudget::Client(socket()).open("a", std::chrono::milliseconds(20)); },
              testing::ThrowsMessage<gpubudget::Error>(HasSubstr("no buffer named 'a' after")));
}

TEST_F(Attaching, AClientThatTruncatesScribblesOnOrAbandonsItsWindowHarmsOnlyItsOwnTransfer) {
  start_daemon();
  const std::string data = noise(20 * mib);
  const gpubudget::Buffer bystander = gpubudget::Client(socket()).create(data.size()).value();
  for (int round = 0; round < 4; ++round) {
    Channel channel(socket());
    (void)channel.ask(message::Hello{.role = message::Role::holder});
    const Mapping page = Mapping::shared(channel.take_descriptor(), credit_page_bytes);
    const std::uint64_t handle = channel.ask(message::Allocate{.demand = {.size = {16 * mib}}})->handle;
    (void)channel.ask(message::OpenWindow{});
    const Fd window = channel.take_descriptor();
    const Mapping mapped = Mapping::shared(window, 16 * mib);
    channel.send(message::PinWindow{handle});
    for (int i = 0; i < 8; ++i)
      channel.send(message::Transfer{.handle = handle, .write = i % 2 == 0, .size = 16 * mib});
    EXPECT_NE(ftruncate(window.get(), 0), 0);
    std::ranges::fill(mapped.bytes(), std::byte{0xee});
    EXPECT_EQ(fallocate(window.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 16 * mib), 0);
    bystander.write(0, data.data(), data.size());
  }
  EXPECT_EQ(bystander.checksum(), crc32_of(data));
  EXPECT_TRUE(eventually([&] { return used() == 20 * mib && device().pinned_bytes() <= 64 * mib; }));
}

TEST_F(Attaching, TheFirstTransferThroughANewWindowIsIntact) {
  start_daemon();
  const std::string data = noise(60 * mib);
  const std::uint32_t crc = crc32_of(data);
  for (int round = 0; round < 8; ++round) {
    const gpubudget::Buffer buffer = gpubudget::Client(socket()).create(data.size()).value();
    buffer.write_in_place(0, data.size(), [&](Bytes at, void* piece, std::size_t count) {
      data.copy(static_cast<char*>(piece), count, at);
    });
    EXPECT_EQ(buffer.checksum(), crc);
  }
}

// What every buffer does, whatever backs it.
enum class Kind : std::uint8_t { plain, attachable, restored, spilled };
constexpr std::array kind_names{"Plain", "Attachable", "Restored", "Spilled"};

class EveryBacking : public Lab, public testing::WithParamInterface<Kind> {
 protected:
  static constexpr Bytes size = 70 * mib + 5;  // more than a window, and no whole number of anything

  EveryBacking() { start_daemon({"--budget", "100M", "--spill", "100M"}); }
  void TearDown() override {
    crowd_ = {};
    client_.reset();  // or it would wait for the daemon to come back
    Lab::TearDown();
  }

  gpubudget::Buffer create() {
    crowd_ = {};
    client_.emplace(socket());
    const std::uint32_t flags = GetParam() == Kind::plain ? 0 : GPUBUDGET_BUFFER_ATTACHABLE;
    gpubudget::Buffer buffer =
        client_->create(size, "", flags | (GetParam() >= Kind::restored ? GPUBUDGET_BUFFER_SPILLABLE : 0))
            .value();
    disturb();
    return buffer;
  }
  // Pushes a spillable buffer out, and for Kind::spilled keeps it out.
  void disturb() {
    if (GetParam() < Kind::restored || !client_) return;
    crowd_ = {};
    crowd_ = client_->declare(100 * mib).value();
    EXPECT_FALSE(status().buffers(0).resident());
    if (GetParam() == Kind::restored) crowd_ = {};
  }
  static std::string contents(const gpubudget::Buffer& buffer) {
    std::string bytes(size, 'x');
    buffer.read(0, bytes.data(), size);
    return bytes;
  }

 private:
  std::optional<gpubudget::Client> client_;
  gpubudget::Claim crowd_;
};

TEST_P(EveryBacking, StartsAsZerosEvenAfterAFullOneAndKeepsWhatIsWrittenAnywhere) {
  std::string expected = noise(size);
  create().write(0, expected.data(), size);
  const gpubudget::Buffer buffer = create();
  EXPECT_TRUE(contents(buffer) == std::string(size, '\0'));
  buffer.write(0, expected.data(), size);
  disturb();
  for (const Bytes offset : {Bytes{0}, 16 * mib - 1, size - 3}) {
    buffer.write(offset, "abc", 3);
    expected.replace(offset, 3, "abc");
  }
  disturb();
  EXPECT_TRUE(contents(buffer) == expected);
  EXPECT_EQ(buffer.checksum(), crc32_of(expected));
  EXPECT_EQ(status().buffers(0).resident(), GetParam() != Kind::spilled);
}

TEST_P(EveryBacking, IsFilledAndReadInPlaceAndReturnsItsBytes) {
  {
    const gpubudget::Buffer buffer = create();
    const std::string data = noise(size);
    buffer.write_in_place(7, size - 7, [&](Bytes at, void* piece, std::size_t count) {
      data.copy(static_cast<char*>(piece), count, at);
    });
    disturb();
    std::string seen;
    buffer.read_in_place(7, size - 7, [&](Bytes, const void* piece, std::size_t count) {
      seen.append(static_cast<const char*>(piece), count);
    });
    EXPECT_TRUE(seen == data.substr(7));
    EXPECT_THROW(
        buffer.read_in_place(0, size, [](Bytes, void*, std::size_t) { throw std::range_error("enough"); }),
        std::range_error);
    EXPECT_THROW(buffer.write(size, "x", 1), gpubudget::Error);
  }
  EXPECT_THAT(status().buffers(), IsEmpty());
  EXPECT_EQ(device().spilled_bytes(), 0);
  EXPECT_EQ(used(), GetParam() == Kind::spilled ? 100 * mib : 0);
}

INSTANTIATE_TEST_SUITE_P(, EveryBacking,
                         testing::Values(Kind::plain, Kind::attachable, Kind::restored, Kind::spilled),
                         [](const auto& test) { return kind_names.at(test.index); });

}  // namespace
}  // namespace gb::test
