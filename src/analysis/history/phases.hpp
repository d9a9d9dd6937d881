#pragma once

#include <string_view>

#include "analysis/history/growth.hpp"
#include "trace/steps.hpp"

namespace tracewick::analysis {

/// Returns `training` or `evaluation` if the steps of `after` do that and those of `before` did the
/// other, so that their times cannot be compared. Otherwise it returns an empty string.
std::string_view phase_begun(const Period& before, const Period& after);

/// Whether a new optimiser starts within `reach` steps of `step`, as in a hyperparameter sweep.
/// False if new optimisers are common in this run.
bool begins_new_model(const trace::Steps& steps, std::int64_t step, std::int64_t reach);

}  // namespace tracewick::analysis
