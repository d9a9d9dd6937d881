#pragma once

#include "analysis/table_types.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// What changed between two runs, and by more than noise. docs/diff.md defines the tables.
Tables diff(const trace::Trace& first, const trace::Trace& second, trace::Progress& progress);

}  // namespace tracewick::analysis
