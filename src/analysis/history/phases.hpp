#pragma once

#include <string_view>

#include "analysis/history/growth.hpp"

namespace tracewick::analysis {

/// What the steps of `after` do, if that is another job than those of `before` did, so that their
/// times cannot be compared: `training` or `evaluation`. Otherwise empty.
std::string_view phase_begun(const Period& before, const Period& after);

}  // namespace tracewick::analysis
