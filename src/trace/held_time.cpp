#include "trace/held_time.hpp"

#include <algorithm>

namespace tracewick::trace {

std::vector<Interval> kept_stretches(const Process& process, const Track& track) {
  std::vector<Interval> held = track.kept;
  held.push_back({track.complete_from, kAllTime.end});
  for (Interval& stretch : held) {
    stretch.end = std::clamp(stretch.end, process.time.start, process.time.end);
    stretch.start = std::clamp(stretch.start, process.time.start, stretch.end);
  }
  return held;
}

HeldTime::HeldTime(const Process& process, const Track& track) {
  auto gap = process.omissions.gaps.begin();
  const auto no_gap = process.omissions.gaps.end();
  for (Interval rest : kept_stretches(process, track)) {
    for (; gap != no_gap && gap->time.start < rest.end; ++gap) {
      if (gap->time.start > rest.start) stretches_.push_back({rest.start, gap->time.start});
      rest.start = std::max(rest.start, gap->time.end);
      if (gap->time.end > rest.end) break;
    }
    if (rest.start < rest.end) stretches_.push_back(rest);
  }
}

Nanos HeldTime::search(Interval time) const {
  Nanos shared = 0;
  for (auto at = std::ranges::upper_bound(stretches_, time.start, {}, &Interval::end);
       at != stretches_.end() && at->start < time.end; ++at) {
    shared += at->shared_with(time);
  }
  return shared;
}

}  // namespace tracewick::trace
