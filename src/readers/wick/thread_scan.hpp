#pragma once

#include <cstdint>

#include "readers/wick/clock_map.hpp"
#include "readers/wick/event_index.hpp"
#include "readers/wick/sparse_streams.hpp"

namespace tracewick::readers::wick {

/// What the scans of one file's threads share.
struct ScanContext {
  const ProcessFile& file;
  const EventIndex& index;
  const ClockMap& clock;
  const NameMap& ids;
  const trace::Names& names;
  Ticks min_duration;
  Ticks process_end;  ///< Where slices that are still open stop.
};

/// The second pass: delivers one thread's slices. Returns how many of its segments were overwritten
/// since the first pass.
std::uint64_t scan_thread(const ScanContext& context, const ThreadIndex& thread,
                          const trace::BatchSink& sink);

}  // namespace tracewick::readers::wick
