#pragma once

// Looks for a change in the time of the code that probably caused it.

#include <optional>
#include <span>
#include <vector>

#include "analysis/history/row_figures.hpp"
#include "analysis/history/shifts.hpp"

namespace tracewick::analysis {

/// Each row's time in the code that explains most of the slowdown from the run's start to its end.
/// Empty if no code does. This series has less of the machine's noise than whole steps have.
std::vector<Level> levels_of_cause(Rows rows, std::span<const trace::Name> names);

/// Noise can bend the line of a drift, which one function's own time still shows.
std::optional<Drift> drift_of_one_name(Rows rows, std::span<const Level> of_cause);

/// Corrects `jumps` with the jump in the cause's own time. In whole steps, noise can hide a jump,
/// move it, or add small ones beside it.
std::vector<std::size_t> at_their_causes(std::vector<std::size_t> jumps,
                                         std::span<const Level> of_cause);

}  // namespace tracewick::analysis
