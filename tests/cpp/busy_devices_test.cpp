#include "recorder/busy_devices.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace tracewick::recorder {
namespace {

TEST(BusyDevices, CountsEachMomentOnceInWhateverOrderWorkComes) {
  using std::chrono::nanoseconds;
  std::mt19937 luck(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 200; ++round) {
    BusyDevices devices;
    std::vector<int> expected(1100);
    std::vector<int> counted(1100);
    for (int batch = 0; batch < 6; ++batch) {
      std::vector<TimeRange> work;
      for (auto left = luck() % 12; left > 0; --left) {
        const auto start = static_cast<int>(luck() % 1000);
        const auto end = start + static_cast<int>(luck() % 60);
        work.push_back({nanoseconds(start), nanoseconds(end)});
        std::fill(expected.begin() + start, expected.begin() + end, 1);
      }
      for (const TimeRange added : devices.add(work)) {
        for (auto time = added.start; time < added.end; ++time) ++counted[time.count()];
      }
    }
    EXPECT_EQ(counted, expected);
  }
}

}  // namespace
}  // namespace tracewick::recorder
