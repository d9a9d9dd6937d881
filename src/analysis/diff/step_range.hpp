#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "trace/part.hpp"

namespace tracewick::analysis {

/// The numbers of the first and the last step.
using StepRange = std::pair<std::int64_t, std::int64_t>;

/// Where the steps themselves were overwritten, it keeps the rows of the history whose middle step
/// is in the range, or else the row that has the range's first.
inline void keep_only(StepRange range, trace::Process& process) {
  const auto is_outside = [range](std::int64_t step) {
    return step < range.first || step > range.second;
  };
  std::vector<trace::Step>& steps = process.steps.list;
  trace::History& history = process.history;
  const std::int64_t last = steps.empty() ? -1 : std::min(range.second, steps.back().number);
  std::erase_if(steps, [&](const trace::Step& step) { return is_outside(step.number); });
  history.step_times = history.busy_times = {};
  history.slowest_busy = 0;
  const bool are_all_listed = !steps.empty() && std::ssize(steps) > last - range.first;
  if (are_all_listed || history.steps == 0) history.steps_were_overwritten = false;
  if (!history.steps_were_overwritten) return;
  const auto misses = [&](const trace::Stretch& row) {
    return is_outside(row.first_step + (row.steps / 2));
  };
  const bool is_within_a_row = std::ranges::all_of(history.stretches, misses);
  std::erase_if(history.stretches, [&](const trace::Stretch& row) {
    return is_within_a_row
               ? range.first < row.first_step || range.first >= row.first_step + row.steps
               : misses(row);
  });
}

}  // namespace tracewick::analysis
