#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "trace/fields.hpp"

namespace tracewick::trace {

/// Every time and duration in the model. Our own recordings count from the Unix epoch.
/// It holds 292 years. Readers keep each time and length within that; sums wrap around beyond it.
using Nanos = std::int64_t;

inline constexpr Nanos kYear = Nanos{365} * 86'400 * 1'000'000'000;

/// Half-open, so two intervals that tie share no time.
struct Interval {
  Nanos start = 0;
  Nanos end = 0;

  [[nodiscard]] constexpr Nanos length() const { return end - start; }
  [[nodiscard]] constexpr bool contains(Nanos time) const { return start <= time && time < end; }
  [[nodiscard]] constexpr Nanos shared_with(Interval other) const {
    const Nanos from = std::max(start, other.start);
    const Nanos to = std::min(end, other.end);
    return to > from ? to - from : 0;
  }
  friend constexpr bool operator==(Interval, Interval) = default;
  TRACEWICK_FIELDS(start, end)
};

inline constexpr Interval kAllTime{std::numeric_limits<Nanos>::min(),
                                   std::numeric_limits<Nanos>::max()};

}  // namespace tracewick::trace
