#pragma once

#include <vector>

#include "analysis/causes/tally.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Longer inputs lengthen the backward pass too, and an evaluation does not.
inline constexpr Nanos kTimesBackwardsExcess = 4;

/// Its time in slow steps, over what it takes in as many others. It may be negative.
inline Nanos slow_excess_of(const trace::Site& site, const trace::Samples& all) {
  return site.slow - share_of(site.time - site.slow, all.slow_steps, all.steps - all.slow_steps);
}

/// The sampler's sites and the probes', with their names in one table.
struct LoopSamples {
  /// `input.probes` is not null.
  explicit LoopSamples(const Input& input);

  /// Those that give the times.
  [[nodiscard]] const trace::Samples& timed() const {
    return probed.sites.empty() ? sampled : probed;
  }

  trace::Names names;
  trace::Samples sampled;
  trace::Samples probed;
  std::vector<double> operator_calls;  // These two by site of `probed`.
  std::vector<trace::Recurrence> presence;
};

}  // namespace tracewick::analysis
