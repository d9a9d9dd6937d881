#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/compiling.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

struct Step {
  std::int64_t number = 0;  ///< From 0, or the N of `ProfilerStep#N`.
  Interval time;
  bool warm_up = false;  ///< Left out of steady-state figures; see `mark_warm_up`.
  friend bool operator==(const Step&, const Step&) = default;
};

/// In rising order of trust: the best source present defines a process's steps.
enum class StepSource : std::uint8_t { kNone, kOptimizer, kProfilerStep, kMarked };

std::string_view label_of(StepSource source);

struct Steps {
  StepSource source = StepSource::kNone;
  std::int64_t tid = 0;    ///< The thread that runs the loop.
  std::vector<Step> list;  ///< In time order, without overlaps.

  /// Those that are not warm-up.
  [[nodiscard]] std::vector<Step> steady() const;
  /// The position in `list` of the step that holds `time`.
  [[nodiscard]] std::optional<std::size_t> index_at(Nanos time) const;
};

/// What a reader saw of a loop's progress.
struct StepMark {
  StepSource source = StepSource::kNone;
  std::int64_t tid = 0;
  std::uint64_t series = 0;  ///< Tells one optimiser from another.
  std::int64_t number = 0;   ///< Counts up within a series.
  /// A `ProfilerStep` is the whole step. The other sources give only its end.
  Interval time;
};

/// `loop_start` is the best guess of when step 0 began.
Steps find_steps(std::vector<StepMark> marks, Nanos loop_start);

/// Marks the steps in which the process compiled, and step 0, which has no predecessor and so
/// starts at a guess. Readers leave this to `open_part`.
void mark_warm_up(Steps& steps, const Preparation& preparation);

/// The N of `ProfilerStep#N`.
std::optional<std::int64_t> profiler_step_number(std::string_view name);

}  // namespace tracewick::trace
