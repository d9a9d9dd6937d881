#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "readers/wick/sparse_streams.hpp"
#include "readers/wick/wick.hpp"
#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

/// What a file learns from the others of its trace.
struct Placement {
  /// From the monotonic clock to the epoch. One for each boot, so that processes line up exactly.
  trace::Nanos offset = 0;
  std::optional<std::int64_t> rank;
  bool replaced_by_exec = false;
  TRACEWICK_FIELDS(offset, rank, replaced_by_exec)
};

/// The present moment, on the clock of the process.
trace::Nanos now_for(const format::FileHeader& header, const Placement& placement);

/// Describes everything about the process except its tracks.
trace::Process describe_process(const format::FileHeader& header, const Placement& placement,
                                const Milestones& milestones, const ClockMap& clock,
                                format::Ticks end);

std::unique_ptr<trace::Part> open_part(const std::filesystem::path& path,
                                       const Placement& placement, Depth depth,
                                       trace::Progress& progress);

}  // namespace tracewick::readers::wick
