// One daemon owns a socket and a state directory, even when their files are deleted under it.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The daemon's files have the directory "run" to themselves.
class SocketOwnership : public Lab {
 protected:
  SocketOwnership() {
    launch.environment["GPUBUDGET_SOCKET"] = path("run/socket");
    launch.environment["GPUBUDGET_RECONNECT"] = "5m";
  }

  void expect_no_second_daemon(const Words& options = {}) const {
    Child second = start(Words{program("gpubudgetd")} + options);
    const auto is_listening = [&] { return second.errors().find("listening on") != std::string::npos; };
    ASSERT_TRUE(eventually([&] { return second.has_spoken() || is_listening(); }));
    ASSERT_FALSE(is_listening());
    EXPECT_THAT(second.finish(), ends(1, "already running"));
  }
  [[nodiscard]] ino_t inode_of(const std::string& name) const {
    struct stat file{};
    EXPECT_EQ(stat(path(name).c_str(), &file), 0) << name;
    return file.st_ino;
  }

  const Words files{"run/socket", "run/socket.lock", "run/socket.journal", "run/socket.journal.lock"};
};

TEST_F(SocketOwnership, AnIdleDaemonWhoseSocketIsDeletedListensAgain) {
  start_daemon();
  std::filesystem::remove(path("run/socket"));
  ASSERT_TRUE(logs(daemon(), "listening again"));
  EXPECT_EQ(holder().ask("declare 100M"), "ok");
  expect_no_second_daemon();
  EXPECT_THAT(stop_daemon(SIGTERM), ends(0));
  EXPECT_FALSE(std::filesystem::exists(path("run/socket")));
}

TEST_F(SocketOwnership, ADaemonWhoseWholeDirectoryIsDeletedMakesItsFilesAgainAndForgetsNothing) {
  start_daemon();
  Child owner = holder();
  ASSERT_EQ(owner.ask("reserve 60M"), "ok");
  owner.suspend();
  daemon().suspend();  // or it might put a file back before the directory has gone
  std::filesystem::remove_all(path("run"));
  daemon().resume();
  ASSERT_TRUE(logs(daemon(), "listening again"));
  ASSERT_TRUE(logs(daemon(), "writing it anew"));
  EXPECT_THAT(holder().ask("reserve 60M"), StartsWith("refused"));
  expect_no_second_daemon();

  stop_daemon(SIGKILL);
  start_daemon();
  EXPECT_EQ(device().reserved_bytes(), 60 * mib);
}

TEST_F(SocketOwnership, ADaemonThatFindsAnotherInItsPlaceExitsAndLeavesItTheFilesAndTheHolders) {
  Child first = start({program("gpubudgetd"), "--budget", "100M"});
  ASSERT_TRUE(logs(first, "listening on"));
  Child early = holder();
  ASSERT_EQ(early.ask("declare 30M"), "ok");
  Child reserver = holder();
  ASSERT_EQ(reserver.ask("reserve 20M"), "ok");
  first.suspend();
  for (const std::string& name : files) ASSERT_TRUE(std::filesystem::remove(path(name))) << name;
  start_daemon();
  Child late = holder();
  ASSERT_EQ(late.ask("reserve 10M"), "ok");
  late.suspend();  // so that only the second daemon's journal knows of it
  std::map<std::string, ino_t> inodes;
  for (const std::string& name : files) inodes[name] = inode_of(name);

  first.resume();
  ASSERT_TRUE(logs(first, "another daemon"));
  EXPECT_GT(first.finish().code, 0);
  for (const auto& [name, inode] : inodes) EXPECT_EQ(inode_of(name), inode) << name;
  EXPECT_TRUE(comes_to_hold(30 * mib, 30 * mib));
  EXPECT_THAT(early.ask("declare 42M"), StartsWith("refused"));

  stop_daemon(SIGKILL);
  start_daemon();
  EXPECT_TRUE(comes_to_hold(30 * mib, 30 * mib));
}

TEST_F(SocketOwnership, AStateDirectoryIsRefusedWhereAnotherDaemonHasItsJournalByDefault) {
  start_daemon();
  expect_no_second_daemon({"--socket", path("other/socket"), "--state-dir", path("run")});
}

TEST_F(SocketOwnership, TheDefaultPlaceForTheJournalIsRefusedWhereAnotherDaemonHasItsStateDirectory) {
  start_daemon({"--state-dir", path("other")});
  expect_no_second_daemon({"--socket", path("other/socket")});
}

}  // namespace
}  // namespace gb::test
