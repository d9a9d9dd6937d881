#pragma once

#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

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
