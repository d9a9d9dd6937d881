#pragma once

#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "analysis/diff/step_times.hpp"

namespace tracewick::analysis {

/// What one row of a comparison is about.
struct Subject {
  trace::Name name;
  bool background = false;
  friend auto operator<=>(const Subject&, const Subject&) = default;
};

using Costs = std::map<Subject, Cost>;

/// All that a comparison needs of one run. A "loop" is a process that has steady steps.
struct RunCosts {
  trace::Nanos longest_process = 0;
  trace::Nanos compile = 0;  ///< Of the process that spent most.
  Costs in_all;
  trace::Losses losses;

  std::size_t loops = 0;
  std::size_t most_steps = 0;
  std::size_t step_samples = kMostBatches;  ///< Of the loop that has fewest.
  Cost step;                                ///< Each loop's median, summed over the loops.

  std::size_t held_loops = 0;  ///< Those for which the events of some step are held.
  std::size_t name_samples = kMostBatches;
  Costs per_step;  ///< Summed over all processes.

  /// By rank, for the processes that have no steps of their own.
  std::map<std::optional<std::int64_t>, std::vector<trace::Step>> steps_of_ranks;
  std::vector<bool> part_has_loop;

  void merge(RunCosts&& other);
};

/// Advances `progress` as `fold_parts` does.
RunCosts costs_of_run(const trace::Trace& trace, trace::Progress& progress);

/// Adds to `per_step` what the parts without a loop, such as a loader's workers, did during the
/// steps of their rank.
void add_helpers(const trace::Trace& trace, RunCosts& run, trace::Progress& progress);

}  // namespace tracewick::analysis
