#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "trace/part.hpp"

namespace tracewick::analysis {

/// The numbers of the first and the last step.
using StepRange = std::pair<std::int64_t, std::int64_t>;

/// A row of the history says nothing of some of its steps, so only whole ones in the range count.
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
  const auto reaches_outside = [&](const trace::Stretch& row) {
    return is_outside(row.first_step) || is_outside(row.first_step + row.steps - 1);
  };
  if (!history.steps_were_overwritten) {
    for (trace::Stretch& row : history.stretches) {
      if (row.steps == 0 || !reaches_outside(row)) continue;
      row.names = {};
      row.split = {};
      row.split_steps = 0;
    }
    return;
  }
  std::erase_if(history.stretches, reaches_outside);
}

}  // namespace tracewick::analysis
