#pragma once

// What a long recording left out of its tracks, and what it kept in its place.

#include <cstdint>
#include <string>
#include <vector>

#include "trace/names.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

/// Of one name, in events that are no longer there.
struct EarlierTotals {
  NameId name = 0;
  std::uint64_t calls = 0;
  Nanos total = 0;
  Nanos self = 0;
  // How much of those two was the cost of recording.
  Nanos total_cost = 0;
  Nanos self_cost = 0;
};

/// What samples add to a function's times, or take from the self time of a slice around it, for
/// the calls that a budget left out.
struct Estimate {
  NameId name = 0;
  Nanos total = 0;
  Nanos self = 0;
  Nanos self_in_steps = 0;
};

/// What was overwritten of a kernel, a copy or a memset.
struct EarlierWork {
  NameId name = 0;
  std::int64_t calls = 0;
  Nanos total = 0;
  std::int64_t longest_or_bytes = 0;  ///< The first for a kernel.
};

/// A stretch whose events were to be saved from overwriting.
struct Snapshot {
  Interval time;
  std::string reason;
};

struct Gap {
  Interval time;
  bool paused = false;  ///< Otherwise a budget left out the operators, and perhaps these too:
  bool lacks_calls = false;
  bool lacks_gpu = false;
};

struct Omissions {
  std::vector<Gap> gaps;  ///< In order.
  std::vector<NameId> muted;
  std::vector<EarlierTotals> earlier;
  std::vector<Snapshot> snapshots;
  /// The part of `earlier` that the loop spent in its steps, after the warm-up.
  std::vector<EarlierTotals> earlier_in_steps;
  std::vector<EarlierWork> earlier_work;
  std::vector<Estimate> estimates;
};

}  // namespace tracewick::trace
