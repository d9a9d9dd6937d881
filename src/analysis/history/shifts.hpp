#pragma once

// Change-point detection: finds lasting changes in a series of times, as opposed to noise and
// periodic work.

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
/// A change must also be this many times what chance would give.
inline constexpr double kTimesTheNoise = 4;

/// The positions at which a new, lasting level begins, in order. Each level lasts for at least
/// `fewest_levels` entries.
std::vector<std::size_t> find_jumps(std::span<const Level> series, std::size_t fewest_levels = 0);

/// The position of a jump that explains most of the series' variance, if there is one.
std::optional<std::size_t> clearest_jump(std::span<const Level> series);

/// A series that is flat until `from`, and then moves steadily until its end.
struct Drift {
  std::size_t from = 0;
  double first = 0;
  double last = 0;
};
std::optional<Drift> find_drift(std::span<const Level> series);

}  // namespace tracewick::analysis
