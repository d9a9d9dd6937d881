#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "guard/limits.hpp"
#include "guard/stall_clock.hpp"

namespace tracewick::guard {
namespace {

using namespace std::chrono_literals;

TEST(GuardLimits, AnExtensionIsTheSavingPlusTheFudge) {
  EXPECT_EQ(Limits(1h, 20).extension(15s), 18s);
  EXPECT_EQ(Limits(1h, 0).extension(1500ms), 1500ms);
  EXPECT_EQ(Limits(10s, 20).extension(15s), 10s);
}

TEST(GuardLimits, AMixUpOfUnitsNeitherInflatesNorShortens) {
  const Limits limits(30min, 20);
  EXPECT_EQ(limits.extension(std::chrono::duration<double>(15e9)),
            std::nullopt);                       // Nanoseconds taken for seconds.
  EXPECT_EQ(limits.extension(Nanos(15)), 18ns);  // The reverse.
  EXPECT_EQ(limits.extension(-15s), std::nullopt);
  static_assert(!std::is_invocable_v<decltype(&Limits::extension), Limits, std::int64_t>);
  static_assert(!std::is_invocable_v<decltype(&Limits::backstop), Limits, std::int64_t>);
}

TEST(GuardLimits, NoInputAtAllGivesAHugeOrShortenedTimeout) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto any_number = [&] {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const std::array odd = {0.0, std::nan(""), kInfinity, -kInfinity, -1.0, 9.3e18};
    if (random() % 4 == 0) return odd[random() % odd.size()];
    return std::ldexp(random() % 8 == 0 ? -1.5 : 1.5, static_cast<int>(random() % 80));
  };
  for (int round = 0; round < 20'000; ++round) {
    const Limits limits(Nanos(static_cast<std::int64_t>(random()) >> (random() % 40)),
                        any_number());
    const Nanos extension =
        limits.extension(std::chrono::duration<double, std::nano>(any_number())).value_or(0ns);
    ASSERT_TRUE(extension >= 0ns && extension <= limits.cap() && limits.cap() <= 24h);

    const Millis timeout(static_cast<std::int64_t>(random()) >> (random() % 64));
    const std::optional<Millis> backstop = limits.backstop(timeout);
    if (!backstop) continue;
    ASSERT_TRUE(*backstop > timeout + limits.cap() && *backstop < timeout + limits.cap() + 7s);
    const StallClock clock(Time(), timeout, extension, limits.cap());
    ASSERT_FALSE(clock.is_overdue(Time(timeout - 1ns)));
    ASSERT_TRUE(clock.is_overdue(Time(timeout + limits.cap())));
  }
}

}  // namespace
}  // namespace tracewick::guard
