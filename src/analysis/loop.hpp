#pragma once

#include <cstddef>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// All steps of one process together. The times cover the steady steps, or all if none is steady.
struct LoopRow {
  Owner owner;
  std::int64_t steps = 0, steady_steps = 0;
  bool trains = false;  ///< An optimiser stepped.
  /// No single thread runs the loop, so its idle time and its split are unknown.
  bool changes_thread = false;
  Nanos median_ns = 0;
  /// The mean of all steps after the warm-up. Null if there is none.
  Number mean_ns;
  // From here on, idle time does not count.
  Nanos busy_median_ns = 0;
  std::int64_t slow_steps = 0;
  Nanos slow_excess_ns = 0;  ///< What the slow steps took beyond the usual step.
  Nanos slowest_ns = 0;
  std::int64_t slowest_step = 0;
  Moment slowest_start_ns;
  Nanos slowest_duration_ns = 0;  ///< With its idle time.
  /// If the slowest step counts as slow: the part of its split that is furthest above its usual
  /// time, and by how much.
  Text slowest_part;
  Number slowest_part_excess_ns;
  TRACEWICK_FIELDS(owner, steps, steady_steps, trains, changes_thread, median_ns, mean_ns,
                   busy_median_ns, slow_steps, slow_excess_ns, slowest_ns, slowest_step,
                   slowest_start_ns, slowest_duration_ns, slowest_part, slowest_part_excess_ns)
};

/// Works out a `LoopRow` from the steps, or from the recorder's sums if some steps are not known.
class Loop {
 public:
  explicit Loop(const Input& input);

  [[nodiscard]] const LoopRow& row() const { return row_; }
  /// The positions of the slow steps in the list of steps.
  [[nodiscard]] const std::vector<std::size_t>& slow_positions() const { return slow_; }

 private:
  /// The usual time of a step around `step`. It exceeds `median` in the slower part of a run whose
  /// pace changed.
  [[nodiscard]] Nanos usual_at(std::int64_t step, Nanos median) const;
  [[nodiscard]] Nanos busy_time(std::size_t position) const;
  void add_listed_steps();
  void add_stored_steps();
  void find_slowest_part();

  const Input& input_;
  LoopRow row_;
  std::vector<std::size_t> slow_;
};

}  // namespace tracewick::analysis
