#pragma once

#include "analysis/summary.hpp"

namespace tracewick::analysis {

/// Adds the tables `memory` and `memory_holders`, for the highest peak on each kind of device.
void add_memory_changes(const Summary& before, const Summary& after, Tables& tables);

}  // namespace tracewick::analysis
