#pragma once

#include "analysis/summary.hpp"

namespace tracewick::analysis {

/// The tables `step_phases`, `modules` and `efficiency` of a comparison.
void add_model_changes(const Summary& before, const Summary& after, Tables& tables);

}  // namespace tracewick::analysis
