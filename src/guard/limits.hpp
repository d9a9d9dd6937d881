#pragma once

// Every duration that the guard derives from another. All are typed, and all are bounded.

#include <algorithm>
#include <chrono>
#include <optional>

namespace tracewick::guard {

using Nanos = std::chrono::nanoseconds;
using Millis = std::chrono::milliseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Nanos>;

/// No compilation takes longer, so a larger figure is a mistake, such as a mix-up of units.
inline constexpr Nanos kLongestCompilation = std::chrono::hours(24);

class Limits {
 public:
  Limits(Nanos cap, double fudge_percent)
      : cap_(std::clamp(cap, Nanos::zero(), kLongestCompilation)),
        factor_(1 + (fudge_percent > 0 ? std::min(fudge_percent, kLargestFudge) / 100 : 0)) {}

  /// The most that compilation may add to one wait.
  [[nodiscard]] Nanos cap() const { return cap_; }

  /// Nothing for an impossible saving. It takes floating point so that no input overflows.
  [[nodiscard]] std::optional<Nanos> extension(
      std::chrono::duration<double, std::nano> saving) const {
    const bool plausible = saving.count() >= 0 && saving <= kLongestCompilation;
    if (!plausible) return std::nullopt;
    return std::min(cap_, std::chrono::duration_cast<Nanos>(saving * factor_));
  }

  /// The raised time-out that the back end gets, so that the guard always decides first. Nothing if
  /// the job's time-out is in effect infinite.
  [[nodiscard]] std::optional<Millis> backstop(Millis timeout) const {
    using namespace std::chrono_literals;
    constexpr std::chrono::days kLongestTimeout{365};
    constexpr std::chrono::seconds kTimeForGuardToDecide{5};
    if (timeout <= 0ms || timeout > kLongestTimeout) return std::nullopt;
    return std::chrono::ceil<std::chrono::seconds>(timeout + cap_) + kTimeForGuardToDecide + kMark;
  }

 private:
  static constexpr double kLargestFudge = 1000;
  /// Added to the backstop, to tell it from any time-out that the job is likely to set.
  static constexpr Millis kMark{617};

  Nanos cap_;
  double factor_;
};

/// How often a rank writes or reads a group's compile progress. A collective is quick if it takes
/// less than this.
inline Nanos store_interval(Nanos timeout) {
  constexpr int kIntervalsPerTimeout = 20;
  constexpr Millis kShortestInterval{100};  // Bounds the load on the store.
  constexpr std::chrono::seconds kLongestInterval{10};
  return std::clamp<Nanos>(timeout / kIntervalsPerTimeout, kShortestInterval, kLongestInterval);
}

}  // namespace tracewick::guard
