#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "trace/part.hpp"

namespace tracewick::writers {

/// How many of the first parts stay open between two passes, so that a usual trace is parsed once.
inline std::size_t parts_to_keep_open(const trace::Trace& trace) {
  constexpr std::uint64_t kMostBytes = std::uint64_t{256} << 20U;
  constexpr std::size_t kMostParts = 64;
  std::size_t count = 0;
  for (std::uint64_t bytes = 0; count < std::min(trace.size(), kMostParts); ++count) {
    bytes += trace[count].bytes;
    if (bytes > kMostBytes) break;
  }
  return std::max<std::size_t>(count, 1);
}

}  // namespace tracewick::writers
