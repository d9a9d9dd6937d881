#pragma once

// The search for a change in the time of its likely cause.

#include <optional>
#include <span>
#include <vector>

#include "analysis/history/row_figures.hpp"
#include "analysis/history/shifts.hpp"

namespace tracewick::analysis {

/// What each row spends in the code that holds most of what the run's end has more than its
/// start. Nothing unless some code does. It has less of the machine's noise than a whole step.
std::vector<Level> levels_of_cause(Rows rows, std::span<const trace::Name> names);

/// Noise can bend the line of a drift, which one function's own time still shows.
std::optional<Drift> drift_of_one_name(Rows rows, std::span<const Level> of_cause);

/// Noise can hide a jump, move it, or add small ones beside it. Its cause tells where it is.
std::vector<std::size_t> at_their_causes(std::vector<std::size_t> jumps,
                                         std::span<const Level> of_cause);

}  // namespace tracewick::analysis
