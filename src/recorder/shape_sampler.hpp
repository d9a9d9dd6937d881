#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace tracewick::recorder {

/// Chooses the steps whose operators get their shapes, so that those cost 0.25% of the time. In a
/// process without steps, a pass of the model stands for one.
class ShapeSampler {
 public:
  /// Sampling stops after this many operators in one step, which may well be the code after the
  /// loop.
  static constexpr std::uint64_t kMostOperators = 250'000;

  /// Call between two steps. `operators` counts those with shapes in the step that has ended.
  bool wants_next(std::uint64_t operators, std::chrono::nanoseconds now) {
    if (operators != 0) {
      not_before_ = now + (static_cast<std::int64_t>(operators) * kTimeForAnOperator);
      steps_left_ = gap_ = std::min(kLongestGap, (2 * gap_) + 2);
    }
    return steps_left_-- <= 0 && now >= not_before_;
  }

 private:
  /// An operator's shapes cost about 0.4 us, which is 0.25% of this time.
  static constexpr std::chrono::microseconds kTimeForAnOperator{160};
  /// Sampled steps are 5, 11, 23, 47 and then 67 apart. Primes do not synchronise with a job's
  /// cycles.
  static constexpr std::int64_t kLongestGap = 66;

  std::int64_t gap_ = 1;
  std::int64_t steps_left_ = 0;
  std::chrono::nanoseconds not_before_{0};
};

}  // namespace tracewick::recorder
