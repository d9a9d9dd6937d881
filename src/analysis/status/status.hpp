#pragma once

#include "analysis/table_types.hpp"

namespace tracewick::analysis::status {

/// What each process is doing now, or was doing when it ended.
Tables status(const trace::Trace& trace, trace::Progress& progress);

}  // namespace tracewick::analysis::status
