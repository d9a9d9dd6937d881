// Drives the budget, the step counter and the pauses of GPU activity with a made-up clock.

#include "recorder/budget.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "recorder/device_pauses.hpp"
#include "recorder/step_counter.hpp"

namespace tracewick::recorder {
namespace {

using namespace std::chrono_literals;
using format::Category;
using format::NameId;
using Time = Budget::Time;

constexpr Prices kPrices{.call = 25, .operation = 200};
constexpr double kShare = 0.02;

/// A loop of equal steps, which reports what it spent after each.
struct Loop {
  Loop(Time step_length, std::vector<std::size_t> calls_of_each, std::size_t operations_in_step)
      : length(step_length), calls(std::move(calls_of_each)), operations(operations_in_step) {
    for (std::size_t at = 0; at < calls.size(); ++at) budget.define(Category::kPythonCall);
    budget.define(Category::kOperator);
  }

  /// Returns the share of the time that recording took.
  double run(Time duration) {
    double cost = 0;
    for (const Time end = now + duration; now < end;) {
      std::vector<NameId> begun;
      for (NameId id = 1; id <= calls.size(); ++id) {
        if (!muted.contains(id)) begun.insert(begun.end(), calls[id - 1], id);
      }
      cost += kPrices.call * static_cast<double>(begun.size());
      if (budget.detail().is_on()) {
        begun.insert(begun.end(), operations, calls.size() + 1);
        cost += kPrices.operation * static_cast<double>(operations);
        ++sampled_steps;
      }
      now += length;
      for (const NameId id : budget.spend({.begun = begun, .since = now - length}, now, kPrices))
        muted.insert(id);
      budget.detail().end_step(now);
    }
    return cost / static_cast<double>(duration.count());
  }

  Time length;
  std::vector<std::size_t> calls;
  std::size_t operations;
  Time now = 1s;
  Budget budget{kShare, true, now};
  std::set<NameId> muted;
  int sampled_steps = 0;
};

TEST(Budget, HoldsForAnyLoopAndSparesWhatIsCalledOnceAStep) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    const Time length = 1ms * (1 << (random() % 10));
    std::vector<std::size_t> calls{1};
    for (int count = 0; count < 40; ++count)
      calls.push_back(std::size_t{1} << (1 + (random() % 12)));
    Loop loop(length, calls, random() % 5000);
    loop.run(10 * length + 200ms);
    loop.sampled_steps = 0;
    EXPECT_LE(loop.run(400 * length), kShare) << seed;
    EXPECT_GT(loop.sampled_steps, 0) << seed;
    EXPECT_FALSE(loop.muted.contains(1)) << seed;
  }
}

TEST(Budget, LeavesACheapLoopWhole) {
  Loop loop(200ms, {1, 5000}, 5000);
  loop.run(20s);
  EXPECT_TRUE(loop.muted.empty());
  EXPECT_EQ(loop.sampled_steps, 100);
}

TEST(Budget, PricesSparseCallsForColdCaches) {
  Loop loop(200ms, {1, 20'000}, 5000);  // At the price of a tight loop, they would fit.
  loop.run(20s);
  EXPECT_EQ(loop.muted, std::set<NameId>{2});
}

TEST(Budget, SamplesOperatorsByTimeWithoutSteps) {
  Budget budget(kShare, true, 1s);
  budget.define(Category::kOperator);
  const std::vector<NameId> begun(5000, 1);
  budget.spend({.begun = begun, .since = 1s}, 1s + 5ms, kPrices);
  EXPECT_FALSE(budget.detail().is_on());
  budget.detail().pass_time(2s);
  EXPECT_TRUE(budget.detail().is_on());
}

TEST(DetailCredit, SavesUpForAStepThatCostsMoreThanItMayOwe) {
  constexpr int kPieces = 100;
  DetailCredit credit(kShare, 1s);
  Time now = 1s;
  Time spent{0};
  int whole_steps = 0;
  for (int step = 0; step < 2000; ++step) {
    int recorded = 0;
    for (int piece = 0; piece < kPieces; ++piece) {
      if (credit.is_on()) {
        ++recorded;
        spent += 3ms;
        now += 3ms;
        credit.charge(3e6);
      }
      credit.pass_time(now += 1ms);
      ASSERT_LE(spent, kShare * (now - 1s) + 30ms);
    }
    whole_steps += recorded == kPieces ? 1 : 0;
    credit.end_step(now);
  }
  EXPECT_GE(whole_steps, 8);
}

TEST(DetailCredit, PaysAheadForWhatItHearsOfLate) {
  constexpr double kCostOfAStep = 4e6;
  DetailCredit credit(kShare, 1s);
  Time now = 1s;
  double unheard = 0;
  std::vector<int> windows{0};
  for (int step = 1; step <= 20'000; ++step) {
    if (credit.is_on()) {
      ++windows.back();
      unheard += kCostOfAStep;
    } else if (windows.back() != 0) {
      windows.push_back(0);
    }
    credit.end_step(now += 10ms);
    if (step % 10 == 0 && unheard != 0) credit.charge_late(std::exchange(unheard, 0));
  }
  windows.pop_back();
  const double share = kCostOfAStep * std::reduce(windows.begin(), windows.end()) / 200e9;
  EXPECT_NEAR(share, kShare, 0.15 * kShare);
  EXPECT_EQ(std::ranges::min(windows), 2) << "the first step of a window only leads in";
  EXPECT_LE(windows.back(), 3);
}

TEST(StepCounter, FindsTheSlowStepButNotARegularLongOne) {
  StepCounter counter;
  Time now = 1s;
  std::vector<std::int64_t> slow;
  for (int step = 0; step < 200; ++step) {
    now += step == 150 ? 200ms : (step % 4 == 0 ? 50ms : 10ms);
    for (const std::uint64_t optimizer : {1, 2}) {
      format::Step mark{.series = optimizer};
      const auto ended = counter.count(mark, now);
      EXPECT_EQ(ended.has_value(), optimizer == (step == 0 ? 1U : 2U));
      if (ended && ended->is_slow && step > 20) slow.push_back(ended->number);
    }
  }
  EXPECT_EQ(slow, std::vector<std::int64_t>{150});
}

TEST(DevicePauses, WorkGoesWithItsLaunch) {
  DevicePauses pauses;
  pauses.note(true, 100);
  pauses.note(false, 200);
  EXPECT_FALSE(pauses.drops(true, 90, 1));
  EXPECT_TRUE(pauses.drops(true, 190, 2));
  EXPECT_FALSE(pauses.drops(false, 110, 1));
  EXPECT_TRUE(pauses.drops(false, 210, 2));
  EXPECT_TRUE(pauses.drops(false, 150, 3)) << "its launch has not been heard of";
}

}  // namespace
}  // namespace tracewick::recorder
