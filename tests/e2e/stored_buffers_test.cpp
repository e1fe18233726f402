// Buffers in the service manager's store outlast a start at which the daemon cannot take them over.
#include <csignal>
#include <string_view>

#include "tests/stress/sabotage.hpp"
#include "tests/stress/shared_file.hpp"
#include "tests/support/bytes.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// Two buffers are in the store, and no daemon runs.
class StoredBuffers : public Lab {
 protected:
  StoredBuffers() {
    use_manager();
    start_daemon(options);
    for (const std::string& name : names) {
      must({"alloc", "4M", "--name", name});
      must({"put", name, write("contents", contents_of(name))});
    }
    stop_daemon(SIGKILL);
  }

  static std::string contents_of(const std::string& name) { return noise(4 * mib, name[0]); }
  void expect_them_whole() {
    for (const std::string& name : names) {
      const Outcome got = cli({"get", name, "-"});
      EXPECT_TRUE(got.out == contents_of(name)) << got.err;
    }
    EXPECT_EQ(used(), 8 * mib);
    EXPECT_EQ(manager().stored(), names.size());
  }

  const Words names{"a", "b"};
  // With no context opened ahead of need, taking a buffer over has to open one too.
  const Words options{"--budget", "100M", "--context-idle", "0"};
};

// Fails the first call that creates an OpenCL object, then at the next start the second, until none is left.
TEST_F(StoredBuffers, SurviveOnePassingDriverErrorWhicheverCallItHits) {
  const SharedFile<Sabotage> sabotage(path("sabotage"));
  const std::string_view prefix = "clCreate";
  prefix.copy(sabotage->prefix.data(), prefix.size());
  launch.environment[sabotage_variable] = path("sabotage");
  int chosen = 0;
  do {
    sabotage->has_struck = false;
    sabotage->countdown = ++chosen;
    launch.environment["LD_PRELOAD"] = library("libstress-saboteur.so");
    start_daemon(options);
    launch.environment.erase("LD_PRELOAD");
    for (const std::string& name : names) {
      const Outcome first = cli({"get", name, "-"});
      EXPECT_TRUE(first.code == 0 ? first.out == contents_of(name) : sabotage->has_struck.load())
          << first.err;
    }
    sabotage->countdown = 0;
    expect_them_whole();
    ASSERT_FALSE(HasFailure()) << "that was call " << chosen << ", " << sabotage->call.data();
    stop_daemon(SIGKILL);
  } while (sabotage->has_struck);
  EXPECT_GT(chosen, 2);
}

TEST_F(StoredBuffers, SurviveAStartAtWhichTheirCardIsMissing) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const Launch with_the_card = launch;
    use_fake_opencl();
    start_daemon(options);
    EXPECT_THAT(cli({"get", "a", "-"}), Not(ends(0)));
    EXPECT_EQ(used(), 0);
    stop_daemon(signal);

    launch = with_the_card;
    start_daemon(options);
    expect_them_whole();
    stop_daemon(signal);
  }
}

}  // namespace
}  // namespace gb::test
