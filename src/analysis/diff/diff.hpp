#pragma once

#include "analysis/table.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// What changed between two runs, and by more than noise. docs/diff.md defines the tables.
Tables diff(const trace::Trace& before, const trace::Trace& after, trace::Progress& progress);

}  // namespace tracewick::analysis
