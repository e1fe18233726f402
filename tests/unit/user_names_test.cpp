#include "daemon/monitor/user_database.hpp"
#include "tests/support/lab.hpp"

namespace gb::test {
namespace {

TEST(UserNames, OneThatWasDroppedToBoundThemIsLookedUpAgain) {
  asio::io_context io;
  Ledger ledger({});
  const Policy policy;
  Users users(ledger, policy, unlimited);
  UserDatabase database(io, users);
  const auto learn_root = [&] {
    database.ask_for_name(0);
    io.restart();
    io.run();
  };
  learn_root();
  ASSERT_EQ(users.name_of(0), "root");

  for (std::uint32_t uid = 1; uid <= Users::max_names; ++uid) users.set_name(uid, "another");
  ASSERT_FALSE(users.knows_name(0));
  learn_root();
  EXPECT_EQ(users.name_of(0), "root");
}

}  // namespace
}  // namespace gb::test
