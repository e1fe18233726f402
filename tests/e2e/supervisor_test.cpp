// What the daemon tells a service manager, and the buffers that it keeps there.
#include <csignal>
#include <gpubudget/gpubudget.hpp>

#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class Supervised : public Lab {
 protected:
  Supervised() {
    launch.environment["GPUBUDGET_RECONNECT"] = "5m";
    use_manager();
  }

  void start_service() { start_daemon({"--budget", "100M", "--spill", "1G"}); }
  void restart(int signal) {
    stop_daemon(signal);
    start_service();
  }
  // Returns what `sum` should say.
  std::string fill(const std::string& name, Bytes size, const Words& options = {}) {
    const std::string contents = noise(size, name[0]);
    must(Words{"alloc", std::to_string(size), "--name", name} + options);
    must({"put", name, write("contents", contents)});
    return cli({"sum", name}).out;
  }
};

TEST_F(Supervised, SaysWhenItIsReadyAliveReloadingAndStopping) {
  launch.environment["WATCHDOG_USEC"] = "30000";
  launch.environment["JOURNAL_STREAM"] = "1:1";
  start_configured("budget = '100M'");
  EXPECT_TRUE(
      eventually([&] { return manager().heard("READY=1") == 1 && manager().heard("WATCHDOG=1") >= 3; }));
  EXPECT_THAT(reload("budget = 'lots'"), StartsWith("<3>not reloaded"));
  EXPECT_TRUE(eventually([&] { return manager().heard("READY=1") == 2; }));
  EXPECT_EQ(manager().heard("RELOADING=1"), 1);
  stop_daemon(SIGTERM);
  EXPECT_TRUE(eventually([&] { return manager().heard("STOPPING=1") == 1; }));
}

TEST_F(Supervised, NamedAndSpilledBuffersKeepTheirContentsTheirChargesAndTheirSharing) {
  start_service();
  const std::string a = fill("a", 60 * mib, {"--spillable"});
  const std::string b = fill("b", 50 * mib, {"--spillable", "--share", "all"});
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    restart(signal);
    EXPECT_EQ(used(), 50 * mib);
    EXPECT_EQ(device().spilled_bytes(), 60 * mib);
    EXPECT_EQ(status().buffers().at(1).shared_with(), "all");
    EXPECT_EQ(cli({"sum", "a"}).out, a);
    EXPECT_EQ(cli({"sum", "b"}).out, b);
    EXPECT_TRUE(eventually([&] { return manager().stored() == 2; }));
  }
  must({"free", "a"});
  must({"free", "b"});
  EXPECT_EQ(manager().stored(), 0);
  restart(SIGKILL);
  EXPECT_THAT(status().buffers(), IsEmpty());
}

TEST_F(Supervised, AnAttachedBufferIsStillTheSameMemory) {
  start_service();
  must({"alloc", "8M", "--name", "a"});
  Child attacher = start({program("test-attacher")});
  ASSERT_EQ(attacher.ask("attach a"), "ok");
  restart(SIGKILL);
  attacher.ask("add 7");
  EXPECT_EQ(cli({"get", "a", "-"}).out, std::string(8 * mib, '\7'));
  must({"free", "a"});
  EXPECT_EQ(used(), 8 * mib);
  attacher.ask("detach");
  EXPECT_TRUE(becomes_empty());
}

TEST_F(Supervised, ATransferGoesOnWhereItWas) {
  start_service();
  const std::string contents = noise(90 * mib);
  must({"alloc", "90M", "--name", "a"});
  const gpubudget::Client client(socket());
  const gpubudget::Buffer buffer = client.open("a");
  const auto restart_midway = [&](std::uint64_t offset) {
    if (offset == 32 * mib || offset == 80 * mib) restart(SIGKILL);
  };
  buffer.write_in_place(0, contents.size(), [&](std::uint64_t offset, void* data, std::size_t size) {
    restart_midway(offset);
    contents.copy(static_cast<char*>(data), size, offset);
  });
  std::string back;
  buffer.read_in_place(0, contents.size(), [&](std::uint64_t offset, const void* data, std::size_t size) {
    restart_midway(offset);
    back.append(static_cast<const char*>(data), size);
  });
  EXPECT_TRUE(back == contents);
}

TEST_F(Supervised, ABufferThatWasNotKeptIsLostAndNeverZerosAndIsChargedOnlyWhileAttached) {
  start_service();
  fill("a", 8 * mib);
  fill("b", 20 * mib);
  Child attacher = start({program("test-attacher")});
  ASSERT_EQ(attacher.ask("attach a"), "ok");
  const gpubudget::Client client(socket());
  const gpubudget::Buffer plain = client.create(2 * mib).value();
  stop_daemon(SIGTERM);
  manager().flush();
  start_service();
  restart(SIGKILL);

  EXPECT_THAT(status().buffers(), testing::Each(testing::Property(&pb::Snapshot::Buffer::lost, true)));
  EXPECT_THAT(status().buffers(), SizeIs(3));
  EXPECT_THAT(cli({"status"}).out, HasSubstr("LOST"));
  for (const Words& command :
       {Words{"get", "b", "-"}, Words{"sum", "b"}, Words{"alloc", "20M", "--name", "b", "--exist-ok"}})
    EXPECT_THAT(cli(command), ends(1, "the contents of 'b' were lost"));
  std::uint32_t crc = 0;
  EXPECT_EQ(gpubudget_buffer_checksum(plain.get(), &crc), GPUBUDGET_LOST);
  EXPECT_EQ(used(), 8 * mib);
  attacher.ask("detach");
  EXPECT_TRUE(becomes_empty());
  must({"free", "a"});
  must({"alloc", "4M", "--name", "b"});
  EXPECT_EQ(cli({"get", "b", "-"}).out, std::string(4 * mib, 0));
}

TEST_F(Supervised, BuffersBeyondTheStoresSizeAreLostAndAFailedStartLosesNone) {
  launch.environment["FDSTORE"] = "1";
  start_service();
  const std::string a = fill("a", 2 * mib);
  fill("b", 2 * mib);
  stop_daemon(SIGKILL);
  EXPECT_THAT(manager().start({program("gpubudgetd"), "--budget", "100T"}, launch).finish(), ends(78));
  start_service();
  EXPECT_EQ(cli({"sum", "a"}).out, a);
  EXPECT_THAT(cli({"sum", "b"}), ends(1, "were lost"));
}

TEST_F(Supervised, AJobsBufferStillCountsAgainstItAndEndsWithIt) {
  start_service();
  const std::string script =
      program("gpubudget") + " alloc 20M --name a --lifetime job; " + program("test-guest");
  Child job = start(under({"--limit", "40M"}, {"sh", "-c", script}));
  job.hear();
  restart(SIGKILL);
  EXPECT_EQ(job.ask("leak 10M"), "2 -4");
  job.finish();
  EXPECT_TRUE(becomes_empty());
  EXPECT_THAT(status().buffers(), IsEmpty());
}

}  // namespace
}  // namespace gb::test
