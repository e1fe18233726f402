#include "tests/unit/world.hpp"

namespace gb::test {
namespace {

using Waiting = World;

TEST_F(Waiting, IsFirstComeFirstServedAndANewcomerGoesBehind) {
  take("u/1/a", 90);
  EXPECT_EQ(wait("u/2/big", 60), "");
  EXPECT_EQ(wait("u/3/small", 10), "");
  EXPECT_EQ(wait("u/4/last", 40), "");
  EXPECT_EQ(take("v/5/newcomer", 5), "behind_queue device");
  EXPECT_EQ(ledger.available(tree().machine(), 0), 0);
  EXPECT_EQ(free("u/1/a"), "big ok, small ok");
  EXPECT_EQ(free("u/3/small"), "last ok");
}

TEST_F(Waiting, AHeadThatLeavesLetsTheNextOneIn) {
  take("u/1/a", 90);
  wait("u/2/big", 60);
  wait("u/3/small", 10);
  EXPECT_EQ(leave("u/2/big"), "small ok");
}

TEST_F(Waiting, SomeoneStuckOnTheirOwnQuotaHoldsNobodyElseUp) {
  limit("u", 50);
  take("u/1/a", 40);
  EXPECT_EQ(wait("u/2/b", 20), "");
  EXPECT_EQ(take("u/3/c", 5), "behind_queue user");
  EXPECT_EQ(take("v/4/d", 60), "ok");
  EXPECT_EQ(wait("v/5/e", 30), "");
  EXPECT_EQ(free("u/1/a"), "b ok");  // it kept its place
}

TEST_F(Waiting, AJobThatHeldMemoryBeforeTheHeadArrivedMayStillGrow) {
  take("u/1/a", 30);
  take("u/2/b", 60);
  wait("u/3/head", 90);
  EXPECT_EQ(take("u/1/sibling", 10), "ok");
  EXPECT_EQ(wait("u/1/a", 20), "");
  EXPECT_EQ(free("u/2/b"), "a ok");
}

TEST_F(Waiting, ReservationsAndGuaranteesAreSpentPastTheQueueButGiveNoRightToMore) {
  tree().set_guarantee(*party("web"), 0, 20);
  take("u/1/a", 60);
  wait("u/2/head", 70);
  EXPECT_EQ(take("web/3/b", 20), "ok");
  EXPECT_EQ(take("web/3/b", 5), "behind_queue device");
  EXPECT_EQ(wait("web/4/c", 15), "");
  EXPECT_EQ(free("web/3/b"), "c ok");
}

TEST_F(Waiting, TheLastOfTwoHoldersThatWaitForEachOtherIsRefused) {
  take("u/1/a", 40);
  take("v/2/b", 40);
  take("w/3/bystander", 5);  // whose leaving would not be enough
  EXPECT_EQ(wait("u/1/a", 40), "");
  EXPECT_EQ(wait("v/2/b", 40), "b deadlock device");
  EXPECT_EQ(free("v/2/b"), "a ok");
}

TEST_F(Waiting, ThereIsNoDeadlockWhileARunningHolderCouldMakeRoom) {
  take("u/1/a", 30);
  take("v/2/b", 30);
  take("w/3/c", 35);
  EXPECT_EQ(wait("u/1/a", 40), "");
  EXPECT_EQ(wait("v/2/b", 60), "");
  EXPECT_EQ(free("w/3/c"), "a ok");
  EXPECT_EQ(free("u/1/a"), "b ok");
}

TEST_F(Waiting, DeadlocksAreFoundAcrossDevicesAndOnOnesOwnLimit) {
  take("u/1/a", 80);
  take("v/2/b", {party("v/2/b"), Purpose::use, {{1, 80}}});
  EXPECT_EQ(wait("u/1/a", {party("u/1/a"), Purpose::use, {{1, 30}}}), "");
  EXPECT_EQ(wait("v/2/b", 30), "b deadlock device");
  limit("w/3", 10);
  take("w/3/c", 8);
  EXPECT_EQ(wait("w/3/c", 8), "c deadlock job");
}

TEST_F(Waiting, AFreeMakesADeadlockIfItUncoversTheReservationThatItsProcessWaitsFor) {
  tree().set_budget(0, 200, 1000);
  tree().set_ceiling(*party("u"), 0, unlimited, 36);
  take("u/3/c", 5, reserve);
  take("u/1/a", 30);
  take("the rest of a's", ask("u/1/a", 10));
  take("v/2/b", 60);
  tree().set_budget(0, 90, 1000);
  EXPECT_EQ(wait("u/1/a", 35, reserve), "");
  EXPECT_EQ(wait("v/2/b", 10), "");
  EXPECT_EQ(free("the rest of a's"), "b deadlock device");
}

TEST_F(Waiting, WaitersOwnContextsCountTowardsADeadlock) {
  tree().set_budget(0, 100, 100);
  tree().set_unmanaged(0, 30);
  const Charge first = tree().charge(party("u/1/a"), 0, Purpose::overhead, 15, 0);
  const Charge second = tree().charge(party("v/2/b"), 0, Purpose::overhead, 15, 0);
  take("u/1/a", 25);
  take("v/2/b", 25);
  EXPECT_EQ(wait("u/1/a", 25), "");
  EXPECT_EQ(wait("v/2/b", 25), "b deadlock memory");
}

TEST_F(Waiting, SoDoesAContextThatIsSetAsideForAWaitersJob) {
  tree().set_budget(0, 100, 100);
  take("u/1", {party("u/1"), reserve, {{0, 10, 30}}});
  EXPECT_EQ(wait("u/1/a", 80), "a deadlock memory");
}

TEST_F(Waiting, AHolderIsLetPastAHeadThatIsWaitingForThatHolder) {
  tree().set_guarantee(*party("web"), 0, 10);
  limit("u", 85);
  take("u/1/a", 10);
  wait("u/2/head", 80);  // on its user's limit, for now
  take("v/3/b", 30);
  free("u/1/a");  // and now on the device, ahead of b's job
  EXPECT_EQ(wait("v/3/b", 10), "b ok");
}

TEST_F(Waiting, AChoiceTakesTheFirstDeviceToFreeUp) {
  take("u/1/a", 90);
  take("u/1/b", ask_both("u/1/b", 90, false));
  EXPECT_EQ(wait("v/2/c", ask_both("v/2/c", 50, false)), "");
  EXPECT_EQ(free("u/1/b"), "c ok");
  EXPECT_EQ(device(1).used, 50);
  EXPECT_EQ(take("w/3/d", 10), "ok");
}

TEST_F(Waiting, ARequestForSeveralDevicesKeepsItsPlaceAtEach) {
  take("u/1/a", 90);
  EXPECT_EQ(wait("v/2/both", ask_both("v/2/both", 50, true)), "");
  EXPECT_EQ(take("w/3/c", {party("w/3/c"), Purpose::use, {{1, 60}}}), "behind_queue device");
  EXPECT_EQ(free("u/1/a"), "both ok");
}

TEST_F(Waiting, TwoGroupsCannotSendAWaiterToAndFroForEver) {
  limit("@g", 40);
  limit("@h", 40);
  tree().set_groups(*party("u/1"), {party("@g"), party("@h")});
  tree().set_groups(*party("v/2"), {party("@g")});
  tree().set_groups(*party("w/3"), {party("@h")});
  take("v/2/b", 30);
  wait("u/1/both", 20);
  EXPECT_EQ(take("w/3/c", 30), "ok");
  EXPECT_EQ(free("v/2/b"), "");
  EXPECT_EQ(take("v/2/b", 30), "behind_queue group");
  EXPECT_EQ(free("w/3/c"), "both ok");
}

TEST_F(Waiting, NorCanAUsersLimitsOnTwoDevices) {
  for (const DeviceIndex device : tree().devices()) tree().set_ceiling(*party("u"), device, 40);
  take("u/1/a", 30);
  wait("u/2/both", ask_both("u/2/both", 20, true));
  EXPECT_EQ(take("u/3/b", {party("u/3/b"), Purpose::use, {{1, 30}}}), "ok");
  EXPECT_EQ(free("u/1/a"), "");
  EXPECT_EQ(take("u/1/a", 30), "behind_queue user");
  EXPECT_EQ(free("u/3/b"), "both ok");
}

TEST_F(Waiting, NewLimitsRefuseWhatCanNoLongerFitAndAdmitWhatNowDoes) {
  limit("v", 30);
  take("u/1/a", 50);
  take("v/2/b", 20);
  wait("w/3/big", 90);
  wait("v/4/small", 20);
  tree().set_budget(0, 80, 1000);
  ledger.review();
  EXPECT_EQ(serve_waiters(), "big never_fits device");
  tree().set_budget(0, 100, 1000);
  limit("v", 50);
  EXPECT_EQ(serve_waiters(), "small ok");
}

}  // namespace
}  // namespace gb::test
