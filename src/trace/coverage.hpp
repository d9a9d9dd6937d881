#pragma once

#include <map>

#include "trace/compiling.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

/// The order in which intervals nest: by start, and the enclosing one first.
inline bool encloses_or_precedes(Interval left, Interval right) {
  return left.start != right.start ? left.start < right.start : left.end > right.end;
}

/// The union of some intervals.
class Coverage {
 public:
  void add(Interval time);

  /// How much of `time` is covered.
  [[nodiscard]] Nanos within(Interval time) const;
  [[nodiscard]] bool empty() const { return starts_by_end_.empty(); }
  /// The coverage must not be empty.
  [[nodiscard]] Nanos end() const { return starts_by_end_.rbegin()->first; }

 private:
  std::map<Nanos, Nanos> starts_by_end_;  // No two touch.
};

/// When any stage of any compilation ran.
Coverage compile_coverage(const Preparation& preparation);

}  // namespace tracewick::trace
