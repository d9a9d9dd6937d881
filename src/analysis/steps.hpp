#pragma once

#include <optional>
#include <vector>

#include "analysis/input.hpp"
#include "analysis/loop.hpp"
#include "analysis/table_types.hpp"

namespace tracewick::analysis {

struct StepRow {
  Owner owner;
  std::int64_t step = 0;
  bool warm_up = false;  ///< Set for every step that is not steady.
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

/// Lists the steps, and splits the time of each step and of each whole process into parts.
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
