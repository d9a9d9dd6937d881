#pragma once

// Ranks whose traces began at different collectives give one collective different numbers. A
// collective ends at about the same time on all ranks, which reveals the shift between the numbers.

#include <cstdint>
#include <optional>
#include <span>

#include "trace/ranks/participant.hpp"

namespace tracewick::trace::ranks {

struct NumberedCall {
  std::int64_t number = 0;
  const Call* call = nullptr;
};

/// What to add to the numbers of `own` so that equal numbers are one collective. Nothing if no
/// such shift fits the times, or the times cannot decide. Both lists are in order of number.
std::optional<std::int64_t> find_shift(std::span<const NumberedCall> reference,
                                       std::span<const NumberedCall> own, bool same_clock);

}  // namespace tracewick::trace::ranks
