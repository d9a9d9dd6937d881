#pragma once

// What a long recording left out of its tracks, and what it kept in its place.

#include <cstdint>
#include <string>
#include <vector>

#include "trace/names.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

/// One name's totals over the events that are no longer in the trace.
struct EarlierTotals {
  NameId name = 0;
  std::uint64_t calls = 0;
  Nanos total = 0;
  Nanos self = 0;
  // How much of `total` and `self` was the cost of recording.
  Nanos total_cost = 0;
  Nanos self_cost = 0;
};

/// A correction from samples, for the calls that a budget left out. It adds to the function's
/// times, or subtracts from the self time of the slice around those calls.
struct Estimate {
  NameId name = 0;
  Nanos total = 0;
  Nanos self = 0;
  Nanos self_in_steps = 0;
};

/// The totals of one kernel, copy or memset over its overwritten records.
struct EarlierWork {
  NameId name = 0;
  std::int64_t calls = 0;
  Nanos total = 0;
  std::int64_t longest_or_bytes = 0;  ///< A kernel's longest time, or else the bytes.
};

/// A stretch whose events were to be saved from overwriting.
struct Snapshot {
  Interval time;
  std::string reason;
};

struct Gap {
  Interval time;
  bool paused = false;  ///< If not, a budget left out the operators, and perhaps calls or GPU work.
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
