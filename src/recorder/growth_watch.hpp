#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace tracewick::recorder {

/// Chooses the steps in which to follow allocations. It opens a window of steps each time that
/// memory has grown for a while. The report finds growth by itself, from the whole history.
class GrowthWatch {
 public:
  /// Call at each step's end, with the number of allocations followed so far. Returns whether to
  /// follow those of the next step.
  bool wants_next_step(std::int64_t bytes, std::uint64_t allocations, std::chrono::nanoseconds now,
                       bool is_over_budget = false) {
    ++steps_;
    if (steps_in_window_ != 0) return goes_on(allocations, now, is_over_budget);
    if (steps_ <= kWarmUpSteps || base_ == 0) base_ = mark_ = bytes;
    if (bytes >= mark_ + kLeastRise) {
      mark_ = bytes;
      ++rises_;
    }
    if (rises_ < kFewestRises || mark_ - base_ < kLeastGrowth || now < not_before_ ||
        is_over_budget)
      return false;
    rises_ = base_ = 0;
    steps_in_window_ = 1;
    opened_ = now;
    allocations_before_ = allocations;
    return true;
  }

  /// Ends its window, if one is open, and counts growth from here on.
  void start_over() { steps_in_window_ = rises_ = base_ = 0; }

 private:
  static constexpr std::int64_t kWarmUpSteps = 2;
  static constexpr std::int64_t kLeastRise = std::int64_t{1} << 20U;
  static constexpr std::int64_t kLeastGrowth = std::int64_t{16} << 20U;
  static constexpr std::int64_t kFewestRises = 3;
  static constexpr std::int64_t kFewestSteps = 8;
  /// Enough to meet a leak in an evaluation every few hundred steps.
  static constexpr std::int64_t kMostSteps = 1024;
  /// Following an allocation costs about 300 ns, so one per 60 us is 0.5% of the time.
  static constexpr std::chrono::microseconds kTimeForAnAllocation{60};
  static constexpr std::int64_t kAllocationsOnCredit = 30'000;

  bool goes_on(std::uint64_t allocations, std::chrono::nanoseconds now, bool is_over_budget) {
    const auto count = static_cast<std::int64_t>(allocations - allocations_before_);
    const bool is_affordable =
        !is_over_budget && (count - kAllocationsOnCredit) * kTimeForAnAllocation < now - opened_;
    if (++steps_in_window_ <= kFewestSteps || (is_affordable && steps_in_window_ <= kMostSteps))
      return true;
    steps_in_window_ = 0;
    not_before_ = now + (++windows_ * std::max<std::chrono::nanoseconds>(
                                          now - opened_, count * kTimeForAnAllocation));
    return false;
  }

  std::int64_t steps_ = 0;
  std::int64_t base_ = 0;
  std::int64_t mark_ = 0;
  std::int64_t rises_ = 0;
  std::int64_t steps_in_window_ = 0;
  std::int64_t windows_ = 0;
  std::uint64_t allocations_before_ = 0;
  std::chrono::nanoseconds opened_{0};
  std::chrono::nanoseconds not_before_{0};
};

}  // namespace tracewick::recorder
