// `run --standalone` and its private daemon.
#include <csignal>

#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

class PrivateDaemonOfRun : public Lab {
 protected:
  // It is the child of `run` that is not the keeper.
  static std::string daemon_under(const Child& run) {
    const std::string pid = std::to_string(run.pid());
    const std::string children = read_file("/proc/" + pid + "/task/" + pid + "/children", kib).value_or("");
    for (const std::string_view child : split(children, ' ')) {
      if (read_file("/proc/" + std::string(child) + "/comm", kib) == "gpubudgetd\n")
        return std::string(child);
    }
    throw Error(Cause::failed, "there is no private daemon among " + children);
  }
};

TEST_F(PrivateDaemonOfRun, InheritsNothingThatIsMeantForTheUnitAroundIt) {
  Manager systemd(path("notify"));
  write("etc/gpubudget.toml", "this is not TOML");
  const std::map<std::string, std::string> units_own{{"NOTIFY_SOCKET", path("notify")},
                                                     {"WATCHDOG_USEC", "1000000"},
                                                     {"FDSTORE", "9"},
                                                     {"LISTEN_FDS", "1"},
                                                     {"LISTEN_FDNAMES", "a"},
                                                     {"JOURNAL_STREAM", "1:2"},
                                                     {"CONFIGURATION_DIRECTORY", path("etc")},
                                                     {"STATE_DIRECTORY", path("state")},
                                                     {"RUNTIME_DIRECTORY", path("run")}};
  for (const auto& [name, value] : units_own) launch.environment[name] = value;
  Child job = start(under({"--standalone"}, {"sh", "-c", "echo \"$NOTIFY_SOCKET\"; cat"}));
  EXPECT_EQ(job.hear(), path("notify"));  // the command is the unit's, and keeps them

  const std::string inherited = '\0' + read_file("/proc/" + daemon_under(job) + "/environ", mib).value_or("");
  EXPECT_THAT(inherited, HasSubstr("POCL_CACHE_DIR="));
  for (const auto& [name, value] : units_own)
    EXPECT_EQ(inherited.find('\0' + name + "="), std::string::npos) << name;
  EXPECT_THAT(job.finish(), ends(0));
  EXPECT_EQ(systemd.stored(), 0);
  EXPECT_EQ(systemd.heard("READY=1"), 0);
}

TEST_F(PrivateDaemonOfRun, DoesNotKeepRunFromEndingIfItIsStopped) {
  Child job = start(under({"--standalone"}, {"sh", "-c", "echo started; cat"}));
  job.hear();
  const pid_t stopped = std::stoi(daemon_under(job));
  kill(stopped, SIGSTOP);
  EXPECT_THAT(job.finish(), ends(0, "the daemon does not answer"));
  kill(stopped, SIGCONT);
}

}  // namespace
}  // namespace gb::test
