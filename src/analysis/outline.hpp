#pragma once

#include "analysis/table.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis {

/// What can be said without scanning a slice: the tables of `Overview`, and `step_times`.
Tables outline(const trace::Trace& trace);

}  // namespace tracewick::analysis
