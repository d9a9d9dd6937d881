#pragma once

#include "trace/part.hpp"

namespace tracewick::trace::ranks {

/// The longest time from the first of some coalesced calls to the launch of their shared kernel.
inline constexpr Nanos kLongestBatch = 1'000'000'000;

/// Gives each collective on a device the start and end of the communication kernels launched
/// during its call. A kernel that no call launched, as in a replayed graph, becomes a collective
/// of its own. Readers leave this to `open_part`. Doing it again changes nothing.
void time_device_calls(const Part& part, Process& process);

}  // namespace tracewick::trace::ranks
