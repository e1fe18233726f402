#include <gtest/gtest.h>

#include "client/session/outage.hpp"

namespace gb {
namespace {

TEST(Retry, GivesUpAtTheFifthDaemonHoweverManyConnectionsEachTakesWithIt) {
  Outage outage;
  Retry retry(outage);
  const auto lose_a_connection = [&] {
    try {
      throw Error(Cause::no_daemon, "lost");
    } catch (const Error& error) {
      retry.pause(error);
    }
  };
  for (int daemon = 1; daemon < 5; ++daemon) {
    outage.note_presence();
    for (int connection = 0; connection < 8; ++connection) lose_a_connection();
  }
  outage.note_presence();
  EXPECT_THROW(lose_a_connection(), Error);
}

}  // namespace
}  // namespace gb
