#include "trace/coverage.hpp"

#include <algorithm>

namespace tracewick::trace {

void Coverage::add(Interval time) {
  if (time.end <= time.start) return;
  auto next = starts_by_end_.lower_bound(time.start);
  while (next != starts_by_end_.end() && next->second <= time.end) {
    time = {std::min(time.start, next->second), std::max(time.end, next->first)};
    next = starts_by_end_.erase(next);
  }
  starts_by_end_.emplace(time.end, time.start);
}

Nanos Coverage::within(Interval time) const {
  Nanos covered = 0;
  for (auto next = starts_by_end_.upper_bound(time.start);
       next != starts_by_end_.end() && next->second < time.end; ++next) {
    covered += time.shared_with({next->second, next->first});
  }
  return covered;
}

Coverage compile_coverage(const Preparation& preparation) {
  Coverage coverage;
  for (const Compilation& compilation : preparation.compilations) {
    for (const TimedSpan& stage : compilation.stages) coverage.add(stage.time);
  }
  return coverage;
}

}  // namespace tracewick::trace
