#pragma once

#include "analysis/table.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// Every table of the report. Parts are summarised side by side, then joined in their order.
Tables report(const trace::Trace& trace, trace::Progress& progress);

/// Only `processes`, `steps` (without their split) and `losses`, for which no slice is scanned.
Tables outline(const trace::Trace& trace);

}  // namespace tracewick::analysis
