#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis {

/// The numbers of the first and the last step.
using StepRange = std::pair<std::int64_t, std::int64_t>;

/// Whether the row's longest step took over twice the mean of its other steps.
inline bool has_long_step(const trace::Stretch& row) {
  return row.split_steps == row.steps &&
         row.longest * (row.steps - 1) > 2 * (row.duration - row.longest);
}

/// Trims `row` to the steps `inside`, which include its one long step. The removed steps are
/// assumed to cost as much as those of `neighbour`.
inline void trim_to(std::span<const trace::Step> inside, const trace::Stretch& neighbour,
                    trace::Stretch& row) {
  const std::int64_t outside = row.steps - std::ssize(inside);
  for (trace::NameCost& cost : row.names) {
    const auto usual = std::ranges::find(neighbour.names, cost.name, &trace::NameCost::name);
    if (usual == neighbour.names.end()) continue;
    for (const auto figure :
         {&trace::NameCost::calls, &trace::NameCost::self, &trace::NameCost::total})
      cost.*figure -= std::min(cost.*figure, (*usual).*figure * outside / neighbour.steps);
  }
  row.first_step = inside.front().number;
  row.steps = row.split_steps = std::ssize(inside);
  row.time = {inside.front().host.start, inside.back().host.end};
  row.duration = row.time.length();
  row.split = row.split.scaled_to(row.duration);
}

/// Keeps only the steps in `range`. A history row has no figures for single steps, so a row that
/// crosses the range's edge counts only if its one long step is inside.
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
  if (history.steps_were_overwritten) {
    std::erase_if(history.stretches, reaches_outside);
    return;
  }
  std::vector<trace::Stretch>& rows = history.stretches;
  const auto step_at = [&steps](std::int64_t number) {
    return std::ranges::lower_bound(steps, number, {}, &trace::Step::number);
  };
  for (std::size_t at = 0; at < rows.size(); ++at) {
    trace::Stretch& row = rows[at];
    if (row.steps == 0 || !reaches_outside(row)) continue;
    const auto first = step_at(row.first_step);
    const std::span inside(first, std::max(first, step_at(row.first_step + row.steps)));
    const std::size_t inwards = row.first_step < range.first ? at + 1 : at - 1;
    const bool has_neighbour =
        inwards < rows.size() && rows[inwards].steps > 0 && !reaches_outside(rows[inwards]);
    // Keep an evaluation or checkpoint at the edge, or the names would not add up to the steps.
    if (has_neighbour && !inside.empty() && has_long_step(row) && !is_outside(row.longest_step)) {
      trim_to(inside, rows[inwards], row);
    } else {
      row.names = {};
      row.split = {};
      row.split_steps = 0;
    }
  }
}

}  // namespace tracewick::analysis
