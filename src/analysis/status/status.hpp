#pragma once

#include "analysis/table.hpp"
#include "trace/part.hpp"

namespace tracewick::analysis::status {

/// What each process is doing now, or was doing when it ended. Rows refer to a process, a thread
/// or a wait by its position in that table.
Tables status(const trace::Trace& trace, trace::Progress& progress);

}  // namespace tracewick::analysis::status
