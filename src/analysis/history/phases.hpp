#pragma once

#include <string_view>

#include "analysis/history/growth.hpp"

namespace tracewick::analysis {

/// What the steps of `after` do, if that is another job than those of `before` did, so that their
/// times cannot be compared: `training` or `evaluation`. Otherwise empty.
std::string_view phase_begun(const Period& before, const Period& after);

/// Whether a new optimiser begins within `reach` of `step`, as in a sweep, and that is rare.
bool begins_new_model(const trace::Steps& steps, std::int64_t step, std::int64_t reach);

}  // namespace tracewick::analysis
