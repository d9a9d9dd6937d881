#include "readers/wick/clock_map.hpp"

#include <gtest/gtest.h>

namespace tracewick::readers::wick {
namespace {

TEST(ClockMap, FollowsAChangingRateAndIgnoresASteppedWallClock) {
  const ClockMap clock({{1000, 0, 500}, {3000, 1000, -99'999}, {4000, 3000, 99'999}}, 7);
  EXPECT_EQ(clock(2000), 507);
  EXPECT_EQ(clock(3500), 2007);
  EXPECT_EQ(clock(5000), 4007);  // At the mean rate.
}

TEST(ClockMap, NeverRunsBackwards) {
  const ClockMap clock({{10, 100, 0}, {17, 103, 0}, {20, 90, 0}, {31, 131, 0}}, 0);
  ClockMap::Cursor cursor(clock);
  for (format::Ticks ticks = 0; ticks < 50; ++ticks) EXPECT_LE(cursor(ticks), clock(ticks + 1));
}

}  // namespace
}  // namespace tracewick::readers::wick
