#include <gtest/gtest.h>

#include <mutex>
#include <semaphore>
#include <thread>
#include <vector>

#include "proto/wire/credit_page.hpp"

namespace gb {
namespace {

// The daemon's part of the protocol, with a mutex in place of its one thread.
class Bank {
 public:
  explicit Bank(Bytes budget) : budget_(budget) {}

  bool spend(CreditLine& line, Bytes& granted, Bytes bytes,
             std::vector<std::pair<CreditLine*, Bytes*>>& everyone) {
    const std::scoped_lock lock(mutex_);
    if (total_ + bytes > budget_) {
      for (auto& [other, other_granted] : everyone) take_back(*other, *other_granted);
    }
    if (total_ + bytes > budget_) return false;
    const Bytes surplus = (budget_ - total_ - bytes) / 2;
    granted += bytes + surplus;
    total_ += bytes + surplus;
    line.deposit(surplus);
    return true;
  }

  void take_back(CreditLine& line, Bytes& granted) {
    const Bytes unspent = line.take_back(false);
    EXPECT_LE(unspent, granted);
    granted -= unspent;
    total_ -= unspent;
  }

  [[nodiscard]] Bytes total() const { return total_; }

 private:
  std::mutex mutex_;
  Bytes budget_;
  Bytes total_ = 0;
};

TEST(CreditRaces, SpendingRefundingAndTakingBackNeverPassTheBudgetAndLoseNoByte) {
  constexpr Bytes budget = 100;
  Bank bank(budget);
  std::array<CreditLine, 2> lines{};
  std::array<Bytes, 2> granted{};
  std::vector<std::pair<CreditLine*, Bytes*>> everyone{{lines.data(), granted.data()},
                                                       {&lines[1], &granted[1]}};
  std::atomic<Bytes> live = 0;
  std::atomic<int> grants = 0;
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (std::size_t t = 0; t < 6; ++t) {
    threads.emplace_back([&, t] {
      CreditLine& line = lines.at(t % 2);
      for (Bytes i = 0; i < 20'000; ++i) {
        const Bytes bytes = 1 + (i * 7 + t) % 60;
        if (!line.try_spend(bytes) && !bank.spend(line, granted.at(t % 2), bytes, everyone)) continue;
        ++grants;
        EXPECT_LE(live += bytes, budget);
        if (i % 16 == 0) std::this_thread::yield();
        live -= bytes;
        EXPECT_FALSE(line.refund(bytes));
      }
    });
  }
  threads.clear();
  for (auto& [line, its_grant] : everyone) bank.take_back(*line, *its_grant);
  EXPECT_EQ(bank.total(), 0);
  EXPECT_GT(grants, 1000);
}

TEST(CreditRaces, EveryRefundIsEitherTakenBackOrFollowedByARing) {
  constexpr Bytes refunds_each = 20'000;
  CreditLine line{};
  std::counting_semaphore<> rings(0);
  Bytes recovered = line.take_back(true);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (Bytes i = 0; i < refunds_each; ++i) {
        if (line.refund(1)) rings.release();
      }
    });
  }
  // The line is looked at only when it rings, so a lost ring would strand bytes.
  while (recovered < threads.size() * refunds_each) {
    ASSERT_TRUE(rings.try_acquire_for(std::chrono::minutes(1))) << recovered << " bytes came back";
    recovered += line.take_back(true);
  }
  EXPECT_EQ(recovered, threads.size() * refunds_each);
}

TEST(CreditRaces, TheLowestMarkAndTheTallyAreExactAcrossThreads) {
  const auto page = std::make_unique<CreditPage>();
  page->lines[0].deposit(100'000);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 1000; ++i) {
        if (page->lines[0].try_spend(3)) page->tally.add(3);
      }
    });
  }
  threads.clear();
  EXPECT_FALSE(page->lines[0].refund(12'000));
  EXPECT_EQ(page->lines[0].restart_lowest(0), 88'000);
  EXPECT_EQ(page->tally.classes[2].count, 4000);
  EXPECT_EQ(page->tally.classes[2].bytes, 12'000);
}

}  // namespace
}  // namespace gb
