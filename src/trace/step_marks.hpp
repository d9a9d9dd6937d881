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
  std::uint64_t series = 0;  ///< Identifies the optimiser. For an engine step it is the name.
  std::int64_t number = 0;   ///< Counts up within a series.
  /// For a `ProfilerStep`, the whole step. The other sources give only the step's end. Optimisers
  /// that apply the gradients of one backward pass share a start, which equals the end if no pass
  /// was seen.
  Interval time;
  /// The previous update came from another optimiser at the same place in the code, and the two
  /// have the same shapes or each had its own batch.
  bool is_like_previous = false;
  /// The previous update came from other code, or used the same batch, or had other shapes.
  bool is_partner = false;
};

/// `loop_start` is the best guess of when step 0 began. It is empty if marks were overwritten.
Steps find_steps(std::vector<StepMark> marks, std::optional<Nanos> loop_start);

}  // namespace tracewick::trace
