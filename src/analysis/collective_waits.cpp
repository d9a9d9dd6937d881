#include "analysis/collective_waits.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>

namespace tracewick::analysis {

using trace::Interval;

CollectiveWaits::Place CollectiveWaits::place_of(trace::Category category, trace::Role role) {
  // DDP waits for its last buckets at the end of the backward pass.
  if (role == trace::Role::kCollective || role == trace::Role::kRunsBackward)
    return Place::kWaiting;
  return category == trace::Category::kFunction ? Place::kPython : Place::kWorking;
}

CollectiveWaits::CollectiveWaits(const trace::Process& process) {
  for (const trace::Collective& one : process.communication.collectives) {
    if (one.on_device) continue;
    const Interval time{one.call.start, one.end.value_or(process.time.end)};
    if (running_.empty() || running_.back().end < time.start) running_.push_back(time);
    running_.back().end = std::max(running_.back().end, time.end);
    issues_.push_back(time.start);
    ends_.push_back(time.end);
  }
  std::ranges::sort(issues_);
  std::ranges::sort(ends_);
}

trace::Nanos CollectiveWaits::next_start(trace::Nanos time) const {
  const auto next = std::ranges::upper_bound(running_, time, {}, &Interval::end);
  return next == running_.end() ? trace::kAllTime.end : next->start;
}

bool CollectiveWaits::any_issued(Interval time) const {
  const auto first = std::ranges::lower_bound(issues_, time.start);
  return first != issues_.end() && *first < time.end;
}

Interval CollectiveWaits::within(Interval stretch, Place place) const {
  const Interval none{stretch.start, stretch.start};
  if (place == Place::kWorking) return none;
  const auto next = std::ranges::upper_bound(running_, stretch.start, {}, &Interval::end);
  if (next == running_.end() || next->start >= stretch.end) return none;
  const Interval shared{std::max(stretch.start, next->start), std::min(stretch.end, next->end)};
  if (place == Place::kWaiting) return shared;
  // Other code was blocked only if it went on just when the collectives ended.
  const trace::Nanos leeway = shared.length() / 4;
  if (std::abs(stretch.end - next->end) < leeway) return shared;
  if (place == Place::kPython) return none;
  // DDP wakes for each of its buckets, while the later ones still run.
  const auto ended = std::ranges::upper_bound(ends_, stretch.end);
  return ended != ends_.begin() && stretch.end - *std::prev(ended) < leeway ? shared : none;
}

}  // namespace tracewick::analysis
