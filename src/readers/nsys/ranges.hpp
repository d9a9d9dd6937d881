#pragma once

#include "readers/nsys/session.hpp"

namespace tracewick::readers::nsys {

/// Adds NVTX's ranges and marks, and the steps that they name. Call it after the other events,
/// since a range that never ended lasts until the last of them.
void read_ranges(Session& session);

}  // namespace tracewick::readers::nsys
