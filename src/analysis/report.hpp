#pragma once

#include "analysis/table.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// Every table of the report. Parts are summarised side by side, then joined in their order.
Tables report(const trace::Trace& trace, trace::Progress& progress);

}  // namespace tracewick::analysis
