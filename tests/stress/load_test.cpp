// Many clients, many operations, and too few descriptors. $GPUBUDGET_LOAD_OPERATIONS says how many.
#include <sys/resource.h>

#include <csignal>
#include <gpubudget/gpubudget.hpp>

#include "tests/stress/readings.hpp"

namespace gb::test {
namespace {

using Load = Lab;

#ifdef __SANITIZE_ADDRESS__
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

// For tests that leave a process with no descriptor at all.
class Starvation : public Lab {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "UBSan takes every vtable for invalid when it cannot open a pipe";
  }
};

rlimit descriptor_limit(pid_t pid) {
  rlimit limit{};
  if (prlimit(pid, RLIMIT_NOFILE, nullptr, &limit) != 0) throw_errno("prlimit");
  return limit;
}

void allow_descriptors(pid_t pid, rlim_t count) {
  const rlimit limit{count, descriptor_limit(pid).rlim_max};
  if (prlimit(pid, RLIMIT_NOFILE, &limit, nullptr) != 0) throw_errno("prlimit");
}

TEST_F(Load, AThousandProgramsAreServedAndCountedThroughARestart) {
  if (descriptor_limit(0).rlim_max < 8192) GTEST_SKIP() << "needs 8,192 descriptors";
  launch.environment["GPUBUDGET_RECONNECT"] = "5m";
  use_fake_opencl();  // for a device that is large enough on any machine
  const Words options{"--device", "0", "--budget", "2002M", "--context-idle", "0"};
  start_daemon(options);
  const std::size_t idle_descriptors = descriptors_of(daemon().pid());
  Child crowd = holder();
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(crowd.ask("in-idle-child declare 2M"), "ok");

  const auto expect_room_for_one = [&] {
    EXPECT_EQ(settled([&] { return snapshot_of(socket()).devices(0).used_bytes(); }, 2000 * mib), 2000 * mib);
    EXPECT_THAT(status().holders(), SizeIs(1000));
    Child newcomer = holder();
    EXPECT_EQ(newcomer.ask("declare 2M"), "ok");
    EXPECT_THAT(newcomer.ask("declare 2M"), StartsWith("refused"));
    EXPECT_THAT(newcomer.finish(), ends(0));
  };
  expect_room_for_one();
  stop_daemon(SIGKILL);
  start_daemon(options);
  // Each has a pidfd and a page from the start, and a connection once it has come back by itself.
  EXPECT_TRUE(eventually([&] { return descriptors_of(daemon().pid()) >= idle_descriptors + 3000; }));
  expect_room_for_one();

  kill(-crowd.pid(), SIGKILL);
  EXPECT_TRUE(becomes_empty());
  EXPECT_TRUE(eventually([&] { return descriptors_of(daemon().pid()) <= idle_descriptors; }));
}

TEST_F(Starvation, ADaemonServesThoseInsideAndLetsNewcomersInLater) {
  start_daemon();
  Child inside = holder();
  ASSERT_EQ(inside.ask("declare 20M"), "ok");
  const rlim_t usual = descriptor_limit(daemon().pid()).rlim_cur;
  allow_descriptors(daemon().pid(), 3);

  Child newcomer = holder();
  newcomer.say("declare 30M");
  ASSERT_TRUE(eventually([&] {
    return daemon().errors().find("cannot accept a connection: Too many open files") != std::string::npos;
  }));
  EXPECT_EQ(inside.ask("declare 50M"), "ok");
  EXPECT_THAT(inside.ask("declare 50M"), StartsWith("refused"));

  allow_descriptors(daemon().pid(), usual);
  EXPECT_EQ(newcomer.hear(), "ok");
  EXPECT_EQ(used(), 100 * mib);
}

TEST_F(Starvation, WhatAProgramCouldNotGiveBackIsReturnedLater) {
  start_daemon();
  Child program = holder();
  ASSERT_EQ(program.ask("reserve 30M"), "ok");
  const rlim_t usual = descriptor_limit(program.pid()).rlim_cur;
  allow_descriptors(program.pid(), 3);
  program.ask("close-descriptors");
  EXPECT_THAT(program.ask("declare 2M"), HasSubstr("Too many open files"));
  program.ask("drop");
  EXPECT_EQ(device().reserved_bytes(), 30 * mib);
  allow_descriptors(program.pid(), usual);
  EXPECT_TRUE(becomes_empty());
}

// It needs some to write its journal, to read /proc, and to tell the watchdog that it is alive.
TEST_F(Load, UsersTogetherCannotTakeTheDaemonsLastDescriptors) {
  if (!allow_other_users()) GTEST_SKIP() << "needs root";
  use_fake_opencl();
  constexpr std::size_t limit = 256;
  Child limited = start({"prlimit", "--nofile=" + std::to_string(limit), program("gpubudgetd"), "--budget",
                         "1G", "--context-idle", "0"});
  ASSERT_TRUE(eventually([&] { return cli({"status"}).code == 0; }));
  const auto crowd_in = [](Child& crowd) {
    std::string answer;
    do answer = crowd.ask("in-idle-child available");
    while (!answer.starts_with("error"));
    return answer;
  };
  Child first = holder(first_user);
  EXPECT_THAT(crowd_in(first), HasSubstr("has too many descriptors"));
  Child second = holder(second_user);
  EXPECT_THAT(crowd_in(second), HasSubstr("the daemon has no descriptors to spare"));
  EXPECT_LE(descriptors_of(limited.pid()), limit - 8);

  kill(-first.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return holder(outsider).ask("declare 2M") == "ok"; }));
  limited.signal(SIGTERM);
  EXPECT_THAT(limited.finish(), ends(0));
}

Bytes private_memory_of(pid_t pid) {
  const std::string status = read_file("/proc/" + std::to_string(pid) + "/smaps_rollup", mib).value_or("");
  const std::string key = "\nAnonymous:";
  return std::stoull(status.substr(status.find(key) + key.size())) * kib;
}

// Each operation is at least one request. Returns how many it has made.
std::uint64_t make_mixed_requests(const std::string& socket, const gpubudget::Client& client,
                                  std::uint64_t serial) {
  constexpr int cheap_rounds = 20;
  for (int i = 0; i < cheap_rounds; ++i) {
    const gpubudget::Claim floor = client.reserve(4 * mib).value();
    const gpubudget::Claim spent = client.declare(2 * mib).value();
    EXPECT_EQ(client.available(), 98 * mib);  // which takes the credit back, so the next must ask
  }
  for (int i = 0; i < 4; ++i) EXPECT_FALSE(client.declare(gib));
  const std::string name = "buffer-" + std::to_string(serial);
  const gpubudget::Buffer buffer = client.create(4 * kib, name, GPUBUDGET_BUFFER_KEEP).value();
  buffer.write(0, &serial, sizeof serial);
  if (client.devices().at(0).attachable != 0) (void)buffer.attach().value();
  client.free(name);

  ClientSession launcher(socket, message::Role::launcher);
  const message::JobOpened job = launcher.call(message::OpenJob{.command = name});
  ClientSession(socket, message::Role::holder, job.token).call(message::Spend{.demand = {.size = {2 * mib}}});
  launcher.call(message::Summarize{});
  launcher.call(message::Report{});
  return cheap_rounds * 4 + 20;
}

TEST_F(Load, MemoryDescriptorsAndTheJournalStayFlat) {
  const std::uint64_t operations = setting("GPUBUDGET_LOAD_OPERATIONS", 50'000);
  start_daemon({"--device", "0", "--budget", "100M"});
  const gpubudget::Client client(socket());
  const auto operate = [&](std::uint64_t count) {
    for (std::uint64_t done = 0; done < count && !HasFailure();)
      done += make_mixed_requests(socket(), client, done);
  };
  struct Footprint {
    pid_t pid;
    Bytes memory_bytes = private_memory_of(pid);
    std::size_t descriptors = descriptors_of(pid);
  };

  // Until the log of refusals is full, the allocators have their pools, and the history has its cache.
  operate(operations / 2);
  const std::array<Footprint, 2> footprints{{{daemon().pid()}, {getpid()}}};
  operate(operations);
  for (const Footprint& before : footprints) {
    // The library's reconnect watcher makes a second connection if it ever finds the first in use.
    EXPECT_TRUE(eventually([&] { return descriptors_of(before.pid) <= before.descriptors + 1; }));
    const Footprint after{before.pid};
    std::cout << (before.pid == getpid() ? "client: " : "daemon: ") << before.memory_bytes / kib << " to "
              << after.memory_bytes / kib << " KiB, " << before.descriptors << " to " << after.descriptors
              << " descriptors, over " << operations << " operations\n";
    if (is_sanitized) continue;  // ASan holds freed memory back, and reports leaks itself
    EXPECT_LE(after.memory_bytes, before.memory_bytes + 128 * kib);
  }
  EXPECT_LE(std::filesystem::file_size(path("socket.journal")), mib + 64 * kib);
  EXPECT_TRUE(becomes_empty());
}

}  // namespace
}  // namespace gb::test
