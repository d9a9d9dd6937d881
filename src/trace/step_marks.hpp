#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/steps.hpp"

namespace tracewick::trace {

/// What a reader saw of a loop's progress.
struct StepMark {
  StepSource source = StepSource::kNone;
  std::int64_t tid = 0;
  std::uint64_t series = 0;  ///< Tells one optimiser from another; an engine step's name.
  std::int64_t number = 0;   ///< Counts up within a series.
  /// A `ProfilerStep` is the whole step. The other sources give its end; optimisers that apply the
  /// gradients of one backward pass have the same start, which is the end if no pass was seen.
  Interval time;
  /// The update before was another optimiser's, from the same code. They have the same shapes, or
  /// each had a batch of its own.
  bool is_like_previous = false;
  bool is_partner = false;  ///< Of that update: from other code, for the same batch, or unlike.
};

/// `loop_start` is the best guess of when step 0 began. There is none if marks were overwritten.
Steps find_steps(std::vector<StepMark> marks, std::optional<Nanos> loop_start);

}  // namespace tracewick::trace
