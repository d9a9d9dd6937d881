#pragma once

// Which steps share a row of the history. The recorder and the reader follow the same rule, and
// so do all ranks, which makes their rows comparable.

#include <cstdint>

namespace tracewick::trace {

/// A lazy backward, an optimiser's new state and a second shape each compile once more.
inline constexpr std::int64_t kMostWarmUpSteps = 3;
/// The first steps each keep a row, so that the warm-up never mixes with the rest.
inline constexpr std::int64_t kStepsAlone = 4;
/// Beyond this many other rows, neighbours merge in pairs.
inline constexpr std::int64_t kMostStretches = 512;

/// The row that holds the step (or second) at `position`, counted from 0, if each row holds
/// `stride` of them.
constexpr std::int64_t stretch_of(std::int64_t position, std::int64_t stride) {
  return position < kStepsAlone ? position : kStepsAlone + ((position - kStepsAlone) / stride);
}

/// The smallest stride, a power of two, with which `count` steps fit in the rows.
constexpr std::int64_t stride_for(std::int64_t count) {
  std::int64_t stride = 1;
  while (stretch_of(count - 1, stride) >= kStepsAlone + kMostStretches) stride *= 2;
  return stride;
}

}  // namespace tracewick::trace
