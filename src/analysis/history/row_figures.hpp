#pragma once

// Statistics over some rows of a history, for the search for changes. All the rows have steps.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "trace/history.hpp"
#include "trace/median.hpp"
#include "trace/steps.hpp"

namespace tracewick::analysis {

using trace::Nanos;
using trace::Stretch;
using Rows = std::span<const Stretch>;

/// A drift's first and last fifth are compared.
inline constexpr std::size_t kEndsCompared = 5;
inline constexpr std::size_t kFewestRowsApart = 3;

inline double as_real(std::int64_t number) { return static_cast<double>(number); }

inline std::int64_t sum_of(Rows rows, std::int64_t Stretch::* figure) {
  std::int64_t sum = 0;
  for (const Stretch& row : rows) sum += row.*figure;
  return sum;
}

/// The mean time of a step, without idling and compiling.
inline double mean_time(Rows rows) {
  Nanos time = 0;
  for (const Stretch& row : rows) time += row.duration - row.split.idle - row.split.compile;
  return std::max(1.0, as_real(time) / as_real(sum_of(rows, &Stretch::steps)));
}

/// The standard deviation of a step's time, from the spread within each row and between rows.
inline double deviation_in(Rows rows) {
  const auto steps = as_real(sum_of(rows, &Stretch::steps));
  const double mean = as_real(sum_of(rows, &Stretch::duration)) / steps;
  double squares = 0;
  for (const Stretch& row : rows) {
    const double offset = (as_real(row.duration) / as_real(row.steps)) - mean;
    squares += as_real(row.steps) * std::pow(std::hypot(as_real(row.deviation), offset), 2);
  }
  return std::sqrt(squares / steps);
}

/// The rows that are not far slower than the median. What slowed one stalled row does not explain a
/// change in all steps.
inline std::vector<Stretch> unstalled(Rows rows) {
  std::vector<double> times;
  for (const Stretch& row : rows) times.push_back(mean_time({&row, 1}));
  const double most = trace::kSlowFactor * trace::median_of(std::move(times));
  std::vector<Stretch> kept;
  std::ranges::copy_if(rows, std::back_inserter(kept),
                       [most](const Stretch& row) { return mean_time({&row, 1}) <= most; });
  return kept;
}

/// The median of the mean step times of groups of `size` rows. A single stall does not move it.
inline double level_of(Rows rows, std::size_t size) {
  std::vector<double> means;
  for (; rows.size() >= size; rows = rows.subspan(size))
    means.push_back(mean_time(rows.first(size)));
  return trace::median_of(std::move(means));
}

}  // namespace tracewick::analysis
