// The user database hangs, as LDAP does when its server is away.
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "proto/system/names.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

// The daemon has served the test's own user, and so knows the name.
class HungUserDatabase : public Lab {
 protected:
  HungUserDatabase() {
    launch.environment["FAKE_USER_DATABASE_HANGS"] = path("hangs");
    launch.environment["LD_PRELOAD"] = library("fakes/libfake-user-database.so");
    start_configured("budget = '100M'");
    launch.environment.erase("LD_PRELOAD");
    EXPECT_EQ(holder().ask("declare 2M"), "ok");
  }
  void TearDown() override {
    end_the_hang();
    Lab::TearDown();
  }

  void hang() const { write("hangs", ""); }
  void end_the_hang() const { std::filesystem::remove(path("hangs")); }
  [[nodiscard]] bool a_lookup_hangs() const {
    return eventually([&] { return !read("hangs").empty(); });
  }
  // The name under which the program is given memory.
  [[nodiscard]] std::string served_as(Child& program) const {
    program.say("declare 2M");
    if (!eventually([&] { return program.has_spoken(); })) return "(no answer)";
    EXPECT_EQ(program.hear(), "ok");
    const pb::Snapshot now = status();
    const auto row = std::ranges::find(now.holders(), static_cast<std::uint32_t>(program.pid()),
                                       &pb::Snapshot::Holder::pid);
    return row != now.holders().end() ? row->user() : "(not listed)";
  }

  const std::string own_name = user_name(getuid());
  const std::string config_with_names =
      "budget = '200M'\n[user.root]\nlimit = '50%'\n[group.root]\nshared_limit = '50%'";
};

TEST_F(HungUserDatabase, DoesNotHoldUpAKnownUserEvenAfterAReload) {
  reload("budget = '200M'");
  hang();
  Child program = holder();
  EXPECT_EQ(served_as(program), own_name);
}

TEST_F(HungUserDatabase, LeavesNewUsersToBeServedUnderTheirNumbers) {
  if (!allow_other_users()) GTEST_SKIP() << "only root can act as other users";
  hang();
  // Both have names on any Linux. The second arrives while the lookup of the first still hangs.
  for (const uid_t uid : {65534, 1}) {
    Child newcomer = holder(Identity{uid, {uid}});
    ASSERT_EQ(served_as(newcomer), std::to_string(uid));
  }
  Child known = holder();
  EXPECT_EQ(served_as(known), own_name);
}

TEST_F(HungUserDatabase, FailsAReloadWhichSaysWhyAndLeavesTheOldSettingsUntilTheNext) {
  hang();
  ASSERT_THAT(reload(config_with_names), AllOf(HasSubstr("not reloaded"), HasSubstr("user database")));
  Child program = holder();
  EXPECT_EQ(served_as(program), own_name);
  EXPECT_EQ(device().budget_bytes(), 100 * mib);

  end_the_hang();
  EXPECT_THAT(reload("budget = '300M'\n[user.root]\nlimit = '50%'"), Not(HasSubstr("not reloaded")));
  EXPECT_EQ(device().budget_bytes(), 300 * mib);
}

TEST_F(HungUserDatabase, DoesNotKeepTheDaemonFromStopping) {
  hang();
  write("config.toml", config_with_names);
  daemon().signal(SIGHUP);
  ASSERT_TRUE(a_lookup_hangs());
  daemon().signal(SIGTERM);
  ASSERT_TRUE(logs(daemon(), "stopping"));
  EXPECT_THAT(stop_daemon(SIGTERM), ends(0));
}

}  // namespace
}  // namespace gb::test
