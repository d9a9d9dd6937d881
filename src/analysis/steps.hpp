#pragma once

#include <optional>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Where a stretch of the loop's thread went. The parts sum to its duration, or all are unknown.
struct TimeParts {
  Number data_ns, operator_ns, sync_ns, collective_ns, gc_ns, compile_ns, python_ns;
  TRACEWICK_FIELDS(data_ns, operator_ns, sync_ns, collective_ns, gc_ns, compile_ns, python_ns)
};

struct StepRow {
  Owner owner;
  std::int64_t step = 0;
  bool warm_up = false;  ///< It is not steady.
  trace::StepKind kind{};
  trace::StepEvents events{};
  bool slow = false;
  Moment start_ns;
  Nanos duration_ns = 0;
  TimeParts parts;
  TRACEWICK_FIELDS(owner, step, warm_up, kind, events, slow, start_ns, duration_ns, parts)
};

struct TimeSplitRow {
  Owner owner;
  Nanos duration_ns = 0;
  TimeParts parts;
  TRACEWICK_FIELDS(owner, duration_ns, parts)
};

struct IdleStepRow {
  Owner owner;
  std::int64_t step = 0;
  Nanos idle_ns = 0;
  TRACEWICK_FIELDS(owner, step, idle_ns)
};

/// The steps of one process together. Its times are of the steady ones, or of all if none is.
struct LoopRow {
  Owner owner;
  std::size_t steps = 0;
  Nanos median_ns = 0;
  Nanos slowest_ns = 0;  ///< Its idle time aside.
  std::int64_t slowest_step = 0;
  /// Of the whole loop: every step after the warm-up. Null if there is none.
  Number mean_ns;
  TRACEWICK_FIELDS(owner, steps, median_ns, slowest_ns, slowest_step, mean_ns)
};

/// Each step, and how it and each process as a whole split into parts.
struct StepTimes {
  std::vector<StepRow> steps;
  std::vector<LoopRow> loops;
  std::vector<TimeSplitRow> splits;
  std::vector<IdleStepRow> idle;
  TRACEWICK_FIELDS(steps, loops, splits, idle)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
