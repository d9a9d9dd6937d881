#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/records.hpp"
#include "readers/wick/clock_map.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

struct StoredEnding {
  format::Ending record;
  std::string text;
};

/// Returns the failures of the process's children, at most one failure of its own, and the end of
/// the job's command. `offset` converts monotonic time to the trace's. `last_step` is when the last
/// step ended, or 0.
std::vector<trace::Ending> resolve_endings(std::span<const StoredEnding> stored,
                                           const format::FileHeader& header, const ClockMap& clock,
                                           trace::Nanos offset, format::Ticks last_step);

}  // namespace tracewick::readers::wick
