#pragma once

#include <vector>

#include "analysis/causes/tally.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis {

/// The time of some passes, and how much of it slow steps have over the others.
struct Passes {
  Nanos time = 0;
  Nanos excess = 0;
};

/// Longer inputs lengthen the backward pass as much as the forward one, and an evaluation does not.
inline bool has_evaluation(Passes forward, Passes backward) {
  constexpr Nanos kTimesBackwardsGrowth = 4;
  const Nanos usual_backward = backward.time - backward.excess;
  return usual_backward > 0 && forward.excess > 0 &&
         forward.excess >= kTimesBackwardsGrowth * share_of(forward.time - forward.excess,
                                                            std::max<Nanos>(0, backward.excess),
                                                            usual_backward);
}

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
