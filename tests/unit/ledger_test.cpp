#include "tests/unit/world.hpp"

namespace gb::test {
namespace {

using Admission = World;

TEST_F(Admission, GrantsUpToTheBudgetAndNotAByteMore) {
  EXPECT_EQ(take("u/1/a", 70), "ok");
  EXPECT_EQ(take("u/2/b", 31), "no_room device");
  EXPECT_EQ(available("u/2/b"), 30);
  EXPECT_EQ(take("u/2/b", 30), "ok");
  EXPECT_EQ(take("u/2/b", 1), "no_room device");
  free("u/1/a");
  EXPECT_EQ(device().used, 30);
  EXPECT_EQ(device().peak, 100);
}

TEST_F(Admission, HugeSizesNeverFitAndDoNotWrap) {
  EXPECT_EQ(take("u/1/a", 1), "ok");
  for (const Bytes size : {Bytes{101}, Bytes{1} << 32U, Bytes{1} << 63U, unlimited - 1, unlimited}) {
    EXPECT_EQ(take("u/1/a", size), "never_fits device");
    EXPECT_EQ(wait("u/1", size, reserve), "at once never_fits device");
  }
  EXPECT_EQ(device().charged, 1);
}

TEST_F(Admission, ABufferAboveTheSingleBufferLimitIsNeverQueued) {
  Demand oversize = ask("u/1/a", 81);
  oversize.one_buffer = true;
  EXPECT_EQ(wait("u/1/a", oversize), "at once never_fits max_alloc");
  EXPECT_EQ(take("u/1/a", 81), "ok");
}

TEST_F(Admission, TheLowestLimitThatObjectsIsNamedAndNothingIsCharged) {
  limit("u/1", 20);
  limit("u", 30);
  limit("@g", 40);
  tree().set_groups(*party("u/1"), {party("@g")});
  tree().set_groups(*party("v/3"), {party("@g")});
  EXPECT_EQ(take("u/1/a", 15), "ok");
  EXPECT_EQ(take("u/1/b", 6), "no_room job");
  EXPECT_EQ(take("u/2/c", 16), "no_room user");
  EXPECT_EQ(take("v/3/d", 26), "no_room group");
  EXPECT_EQ(take("v/3/d", 41), "never_fits group");
  EXPECT_EQ(account("v").charged, 0);
  EXPECT_EQ(account("@g").charged, 15);
  EXPECT_EQ(tree().ceiling(*party("v/3/d"), 0), 40);
}

TEST_F(Admission, ANestedJobObeysBothLimits) {
  limit("u/1", 20);
  limit("u/1/2", 50);
  EXPECT_EQ(take("u/1/2/a", 21), "never_fits job");
  EXPECT_EQ(take("u/1/2/a", 20), "ok");
  EXPECT_EQ(take("u/1/b", 1), "no_room job");
}

TEST_F(Admission, AReservationIsSpentFirstAndComesBackWhenItsBytesAreFreed) {
  EXPECT_EQ(take("u/1", 60, reserve), "ok");
  EXPECT_EQ(take("v/2/b", 41), "no_room device");
  EXPECT_EQ(take("v/2/b", 40), "ok");
  EXPECT_EQ(take("u/1/a", 45), "ok");
  EXPECT_EQ(device().reserved(), 15);
  EXPECT_EQ(take("u/1/a", 16), "no_room device");
  free("u/1/a");
  EXPECT_EQ(device().reserved(), 60);
  EXPECT_EQ(available("v/2/b"), 0);
}

TEST_F(Admission, AReservationHoldsWhenUnmanagedUseOrALowerBudgetTakesTheRest) {
  EXPECT_EQ(take("u/1", 60, reserve), "ok");
  tree().set_unmanaged(0, 990);
  EXPECT_EQ(take("v/2/b", 1), "no_room memory");
  tree().set_budget(0, 10, 1000);
  EXPECT_EQ(take("u/1/a", 60), "ok");
}

TEST_F(Admission, AReservationSetsItsContextAsideOnTheDeviceAndNotInTheBudget) {
  tree().set_budget(0, 100, 120);
  EXPECT_EQ(take("u/1", {party("u/1"), reserve, {{0, 50, 30}}}), "ok");
  EXPECT_EQ(available("v/2/b"), 40);
  EXPECT_EQ(take("v/2", {party("v/2"), reserve, {{0, 20, 30}}}), "no_room memory");
  EXPECT_EQ(take("v/2", {party("v/2"), reserve, {{0, 95, 30}}}), "never_fits memory");
  free("u/1");
  EXPECT_EQ(available("v/2/b"), 100);
}

TEST_F(Admission, AGuaranteeIsKeptFreeForAnIdleUserWhateverTheLimitsAddUpTo) {
  tree().set_guarantee(*party("web"), 0, 30);
  limit("u", 90);
  limit("v", 90);
  EXPECT_EQ(take("u/1/a", 71), "never_fits device");
  EXPECT_EQ(take("u/1/a", 70), "ok");
  EXPECT_EQ(take("v/2/b", 1), "no_room device");
  EXPECT_EQ(take("web/3/c", 30), "ok");
}

TEST_F(Admission, MaxReserveCoversAllOfAUsersJobsAndCountsNestedOnesOnce) {
  tree().set_ceiling(*party("u"), 0, unlimited, 50);
  EXPECT_EQ(take("u/1", 51, reserve), "never_fits max_reserve");
  EXPECT_EQ(take("u/1", 30, reserve), "ok");
  EXPECT_EQ(take("u/1/2", 30, reserve), "ok");
  EXPECT_EQ(take("u/3", 21, reserve), "no_room max_reserve");
  EXPECT_EQ(take("u/3/a", 70), "ok");
}

TEST_F(Admission, AChoiceGoesToTheDeviceWithTheMostAvailableAndSeveralDevicesAreAllOrNone) {
  EXPECT_EQ(take("u/1/a", 10), "ok");
  EXPECT_EQ(take("u/1/b", ask_both("u/1/b", 50, false)), "ok");
  EXPECT_EQ(device(1).used, 50);
  EXPECT_EQ(take("u/1/c", ask_both("u/1/c", 60, true)), "no_room device");
  EXPECT_EQ(device(0).used, 10);
}

TEST_F(Admission, ARefusalListsTheLargestHoldersUnderThatLimitAndSumsTheRest) {
  limit("u", 60);
  for (Bytes i = 1; i <= 10; ++i) take("u/1/p" + std::to_string(i), i);
  take("v/2/stranger", 40);
  const Refusal refusal = ledger.why_not(ask("u/3/z", 6));
  EXPECT_EQ(refusal.owner, "u");
  EXPECT_EQ(refusal.limit_bytes, 60);
  EXPECT_EQ(refusal.available_bytes, 5);
  ASSERT_EQ(refusal.holders.size(), 8);
  EXPECT_EQ(refusal.holders[0].name, "p10");
  EXPECT_EQ(refusal.others_bytes, 1 + 2);
}

TEST_F(Admission, AGroupLimitThatComesLaterCountsWhatIsHeldAlready) {
  take("u/1/a", 30);
  tree().set_groups(*party("u/1"), {party("@g")});
  EXPECT_EQ(account("@g").used, 30);
  free("u/1/a");
  EXPECT_EQ(account("@g").charged, 0);
}

}  // namespace
}  // namespace gb::test
