#include "analysis/collective_waits.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "trace/spellings.hpp"

namespace tracewick::analysis {

using trace::Interval;

CollectiveWaits::CollectiveWaits(const trace::Names& names, const trace::Process& process)
    : names_(names) {
  for (trace::NameId id = 0; id < names.size(); ++id) {
    const trace::Meaning meaning = names.meaning(id);
    sees_wait_calls_ |= names.category(id) == trace::Category::kFunction &&
                        meaning.role == trace::Role::kCollective &&
                        meaning.origin == trace::Origin::kNone;
  }
  const trace::Communication& all = process.communication;
  // Where the collectives were overwritten, any time in torch's waits is taken to be spent on one.
  if (all.complete_from != trace::kAllTime.start &&
      !std::ranges::all_of(all.collectives, &trace::Collective::on_device)) {
    running_.push_back({std::min(process.time.start, all.complete_from), all.complete_from});
  }
  for (const trace::Collective& one : all.collectives) {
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

CollectiveWaits::Place CollectiveWaits::place_of(trace::NameId name) const {
  const auto [role, origin] = names_.meaning(name);
  // DDP waits for its last buckets at the end of the backward pass.
  if (role == trace::Role::kCollective || role == trace::Role::kRunsBackward)
    return Place::kWaiting;
  // torch's own Python also waits in other calls, as DDP does to broadcast its buffers.
  const bool may_wait = names_.category(name) == trace::Category::kFunction &&
                        (!sees_wait_calls_ || origin == trace::Origin::kNone ||
                         trace::spellings::may_wait_for_ranks(names_[name].file));
  return may_wait ? Place::kPython : Place::kWorking;
}

Interval CollectiveWaits::running_after(trace::Nanos time) const {
  const auto next = std::ranges::upper_bound(running_, time, {}, &Interval::end);
  return next == running_.end() ? Interval{trace::kAllTime.end, trace::kAllTime.end} : *next;
}

trace::Nanos CollectiveWaits::next_start(trace::Nanos time) const {
  return running_after(time).start;
}

bool CollectiveWaits::any_issued(Interval time) const {
  const auto first = std::ranges::lower_bound(issues_, time.start);
  return first != issues_.end() && *first < time.end;
}

Interval CollectiveWaits::within(Interval stretch, Place place) const {
  const Interval none{stretch.start, stretch.start};
  if (place == Place::kWorking) return none;
  const Interval next = running_after(stretch.start);
  if (next.start >= stretch.end) return none;
  const Interval shared{std::max(stretch.start, next.start), std::min(stretch.end, next.end)};
  if (place == Place::kWaiting) return shared;
  // Other code counts as blocked only if it moved on just when the collectives ended.
  constexpr trace::Nanos kLeewayOneIn = 4;
  const trace::Nanos leeway = shared.length() / kLeewayOneIn;
  if (std::abs(stretch.end - next.end) < leeway) return shared;
  if (place == Place::kPython) return none;
  // DDP wakes for each of its buckets, while the later ones still run.
  const auto ended = std::ranges::upper_bound(ends_, stretch.end);
  return ended != ends_.begin() && stretch.end - *std::prev(ended) < leeway ? shared : none;
}

}  // namespace tracewick::analysis
