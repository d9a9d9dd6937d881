#include "analysis/diff/noise.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tracewick::analysis {
namespace {

TEST(Noise, CriticalValuesAreThoseOfStudentsTable) {
  EXPECT_NEAR(critical_t(0.05, 1), 12.706, 0.001);
  EXPECT_NEAR(critical_t(0.05, 2), 4.303, 0.001);
  EXPECT_NEAR(critical_t(0.01, 5), 4.032, 0.001);
  EXPECT_NEAR(critical_t(0.001, 22), 3.792, 0.001);
}

TEST(Noise, OneStallMovesNothing) {
  const Typical typical = typical_of({10, 10, 900, 10, 10});
  EXPECT_EQ(typical.value, 10);
  EXPECT_EQ(typical.error, 0);
}

TEST(Noise, LuckExceedsTheMarginAboutAsOftenAsPromised) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::normal_distribution<double> time(100, 5);
  const auto run = [&](std::size_t steps) {
    std::vector<double> samples(steps);
    for (double& sample : samples) sample = time(random);
    return typical_of(samples);
  };
  for (const std::size_t steps : {3, 8, 20}) {
    const Margin margin(0.05, steps, steps);
    int alarms = 0;
    for (int trial = 0; trial < 2000; ++trial) {
      const Typical before = run(steps);
      const Typical after = run(steps);
      if (std::abs(after.value - before.value) > margin(before, after)) ++alarms;
    }
    EXPECT_NEAR(alarms, 100, 50) << steps << " steps";
  }
}

}  // namespace
}  // namespace tracewick::analysis
