#pragma once

// The number and the start of the step at which a jump happened.

#include <span>
#include <utility>

#include "analysis/history/changes.hpp"
#include "analysis/history/row_figures.hpp"

namespace tracewick::analysis {

/// The step lies in one of the rows beside the cut. `steps` is empty if they were overwritten.
std::pair<std::int64_t, Nanos> first_changed_step(Rows before, Rows after,
                                                  std::span<const trace::Step> steps);

/// For a change in only some steps: the slowest step of the first row with an unusually slow one.
std::pair<std::int64_t, Nanos> first_odd_step(Rows before, Rows after, std::size_t size,
                                              const ChangeRow& change);

}  // namespace tracewick::analysis
