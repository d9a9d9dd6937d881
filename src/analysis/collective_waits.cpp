#include "analysis/collective_waits.hpp"

#include <algorithm>
#include <cstdlib>

namespace tracewick::analysis {

using trace::Interval;

CollectiveWaits::Place CollectiveWaits::place_of(const trace::Name& name) {
  const std::string_view text = name.text;
  if (name.category == trace::Category::kOperator) {
    return text.find("c10d") != std::string::npos ? Place::kWaiting : Place::kWorking;
  }
  if (name.category != trace::Category::kFunction) return Place::kWorking;
  // DDP waits for its last buckets at the end of the backward pass.
  const bool waits = name.file.ends_with("distributed_c10d.py") || text == "_engine_run_backward" ||
                     (name.file.empty() && text.find("run_backward") != std::string::npos);
  return waits ? Place::kWaiting : Place::kPython;
}

CollectiveWaits::CollectiveWaits(const trace::Process& process) {
  for (const trace::Collective& one : process.communication.collectives) {
    if (one.on_device) continue;
    const Interval time{one.call.start, one.end.value_or(process.time.end)};
    if (running_.empty() || running_.back().end < time.start) running_.push_back(time);
    running_.back().end = std::max(running_.back().end, time.end);
  }
}

Interval CollectiveWaits::within(Interval stretch, Place place) const {
  const Interval none{stretch.start, stretch.start};
  if (place == Place::kWorking) return none;
  const auto next = std::ranges::upper_bound(running_, stretch.start, {}, &Interval::end);
  if (next == running_.end() || next->start >= stretch.end) return none;
  const Interval shared{std::max(stretch.start, next->start), std::min(stretch.end, next->end)};
  // Other code was blocked only if it went on just when the collective ended.
  const bool woke_with_it = std::abs(stretch.end - next->end) < shared.length() / 4;
  return place == Place::kWaiting || woke_with_it ? shared : none;
}

}  // namespace tracewick::analysis
