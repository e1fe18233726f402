#include "tests/unit/world.hpp"

namespace gb::test {
namespace {

class SpillChoice : public World {
 protected:
  // The least recently used first.
  void hold(const std::string& who, Bytes bytes) {
    held_.push_back(tree().charge(party(who), 0, Purpose::use, bytes, 0));
  }

  std::string victims(const std::string& who, Bytes bytes, Bytes room = unlimited) {
    Offer offer{.room = room};
    std::vector<Victim> listed;
    for (const Charge& charge : held_) {
      listed.push_back({&charge, charge.bytes()});
      offer.charges.emplace_back(charge.party().get(), charge.bytes());
      offer.sizes += charge.bytes();
    }
    offer.list_victims = [&] { return listed; };
    std::string names;
    for (const Victim& victim :
         ledger.plan_reclaim(ask(who, bytes), std::nullopt, [&](DeviceIndex) { return std::vector{offer}; }))
      names += victim.charge->party()->name;
    return names;
  }

 private:
  std::vector<Charge> held_;
};

TEST_F(SpillChoice, IsTheLeastRecentlyUsedThatAreNeededAndFitTheArea) {
  hold("u/1/a", 5);
  hold("u/1/b", 40);
  hold("u/1/c", 20);
  hold("u/1/d", 20);
  take("v/2/fixed", 15);
  EXPECT_EQ(victims("w/3/z", 5), "a");
  EXPECT_EQ(victims("w/3/z", 40), "b");
  EXPECT_EQ(victims("w/3/z", 45), "ab");
  EXPECT_EQ(victims("w/3/z", 25, 30), "ac");
  EXPECT_EQ(victims("w/3/z", 26, 30), "");
  EXPECT_EQ(victims("w/3/z", 40, 40), "b");
  EXPECT_EQ(victims("w/3/z", 86), "");
}

TEST_F(SpillChoice, PassesOverWhatWouldFreeNothingForTheAsker) {
  take("u/1", 30, reserve);
  hold("u/1/a", 30);
  hold("v/2/b", 30);
  hold("w/3/c", 40);
  limit("w", 50);
  EXPECT_EQ(victims("x/4/z", 10), "b");
  EXPECT_EQ(victims("w/5/z", 35), "c");
  EXPECT_EQ(victims("u/1/z", 10), "a");
}

TEST_F(SpillChoice, IsNothingForSomeoneWhoWouldStillBeBehindTheQueue) {
  hold("u/1/a", 50);
  take("v/2/fixed", 50);
  wait("w/3/head", 80);
  EXPECT_EQ(victims("x/4/z", 10), "");
}

TEST_F(SpillChoice, DoesNotCostAJobTheHoldingsThatLetItPassTheQueue) {
  hold("u/1/a", 50);
  take("v/2/fixed", 50);
  wait("w/3/head", 80);
  EXPECT_EQ(victims("u/1/z", 10), "");
}

TEST_F(SpillChoice, KeepsAVictimThatIsNeededOnlyToStayWithinAGuaranteeAndSoOutOfTheQueue) {
  tree().set_guarantee(*party("web"), 0, 20);
  hold("web/1/a", 2);
  hold("web/1/b", 30);
  take("v/2/fixed", 68);
  wait("w/3/head", 60);
  EXPECT_EQ(victims("web/4/z", 20), "ab");
}

}  // namespace
}  // namespace gb::test
