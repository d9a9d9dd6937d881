#pragma once

// The critical path of each step, as the stretches in which it runs along a track.

#include <cstdint>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::analysis::view {

struct PathPiece {
  trace::Interval time;
  std::uint32_t track = 0;  ///< A position in `Process::tracks`.
};

/// In time order. It is empty without GPU work, since the loop's thread is then the whole path.
std::vector<PathPiece> critical_path_of(const trace::Part& part, trace::Process& process);

}  // namespace tracewick::analysis::view
