#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/records.hpp"
#include "readers/wick/clock_map.hpp"
#include "readers/wick/process_file.hpp"

namespace tracewick::readers::wick {

/// A thread's stack at one past moment.
struct PastStack {
  std::int64_t tid = 0;
  trace::Nanos time = 0;
  std::vector<format::NameId> frames;  ///< Outermost first. None if its events are gone.
};

/// Fills in the frames. It reads from the newest events back, and no further than it must.
void find_past_stacks(const ProcessFile& file, const ClockMap& clock, std::span<PastStack> stacks);

}  // namespace tracewick::readers::wick
