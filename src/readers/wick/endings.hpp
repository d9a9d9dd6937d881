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

/// The failures of the process's children, and at most one of its own. `offset` turns monotonic
/// time into the trace's.
std::vector<trace::Ending> resolve_endings(std::span<const StoredEnding> stored,
                                           const format::FileHeader& header, const ClockMap& clock,
                                           trace::Nanos offset);

}  // namespace tracewick::readers::wick
