#pragma once

// Where a series of times changed for good, as opposed to its noise and its rhythm.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tracewick::analysis {

/// The logarithm of a step's time, for some consecutive steps.
struct Level {
  double value = 0;
  std::int64_t steps = 0;
};

/// Smaller changes are not reported.
inline constexpr double kLeastChangeFactor = 1.1;
/// Nor are those under this many times what chance would give.
inline constexpr double kTimesTheNoise = 4;

/// The positions at which a new, lasting level begins, in order. Each has `fewest_levels` or more.
std::vector<std::size_t> find_jumps(std::span<const Level> series, std::size_t fewest_levels = 0);

/// The position of a jump that explains most of how the series varies.
std::optional<std::size_t> clearest_jump(std::span<const Level> series);

/// A series that is flat until `from`, and then moves steadily until its end.
struct Drift {
  std::size_t from = 0;
  double first = 0;
  double last = 0;
};
std::optional<Drift> find_drift(std::span<const Level> series);

}  // namespace tracewick::analysis
