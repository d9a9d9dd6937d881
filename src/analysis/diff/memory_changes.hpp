#pragma once

#include "analysis/summary.hpp"

namespace tracewick::analysis {

/// Adds the tables `memory` and `memory_holders`: of the fullest process on each kind of device.
void add_memory_changes(const Summary& before, const Summary& after, Tables& tables);

}  // namespace tracewick::analysis
