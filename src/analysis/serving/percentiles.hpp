#pragma once

#include <numeric>

#include "analysis/gpu/distribution.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis::serving {

using gpu::Distribution;

/// The table columns for a non-empty distribution of times.
struct Percentiles {
  std::int64_t count = 0;
  Nanos total_ns = 0, p50_ns = 0, p90_ns = 0, p99_ns = 0, max_ns = 0;
  TRACEWICK_FIELDS(count, total_ns, p50_ns, p90_ns, p99_ns, max_ns)

  static Percentiles of(const Distribution& times) {
    const auto at = [&times](int percent) { return times.percentile(percent).value_or(0); };
    // With up to 100 values, percentiles 50 and 51 are the two middle values.
    const bool has_two_middles = times.count() % 2 == 0 && times.count() <= 100;
    const Nanos median = has_two_middles ? std::midpoint(at(50), at(51)) : at(50);
    return {times.count(), times.total(), median, at(90), at(99), at(100)};
  }
};

}  // namespace tracewick::analysis::serving
