#pragma once

#include <optional>

#include "analysis/diff/step_range.hpp"
#include "analysis/table_types.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// A run, or some of its steps.
struct Side {
  trace::Trace trace;
  std::optional<StepRange> steps;
};

/// What changed between two runs, and by more than noise. src/analysis/diff/README.md defines the
/// tables.
Tables diff(const Side& first, const Side& second, trace::Progress& progress);

}  // namespace tracewick::analysis
