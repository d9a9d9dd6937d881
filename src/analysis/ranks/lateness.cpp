#include "analysis/ranks/lateness.hpp"

#include <algorithm>
#include <utility>

namespace tracewick::analysis::ranks {

Lateness::Lateness(const Job& job) : job_(job), bursts_(job.participants.size()) {
  for (const Participant& one : job.participants) figures_.emplace_back(one.calls.size());
  struct Meeting {
    Nanos time = 0;
    std::span<const Ref> arrivals;
  };
  std::vector<Meeting> all;
  std::vector<Nanos> latest(job.matching.teams.size(), trace::kAllTime.start);
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> arrivals = job.arrivals(match);
    if (!arrivals.empty()) {
      const Call& last = job.call(arrivals.back());
      all.push_back({last.start, arrivals});
      // Gloo's threads may take up a group's calls in another order than they were issued in.
      if (!is_point_to_point(last.kind))
        all.back().time = latest[match.team] = std::max(latest[match.team], last.start);
    }
    all_met_.push_back(std::ranges::all_of(arrivals, [&](Ref ref) {
      return holds_everyone(job.call(ref)) || job.call(ref).end >= job.call(arrivals.back()).start;
    }));
  }
  // In this order, the waits that delayed a rank are worked out before its lateness.
  std::ranges::stable_sort(all, {}, &Meeting::time);
  for (const Meeting& meeting : all) add(meeting.arrivals);
}

void Lateness::add(std::span<const Ref> arrivals) {
  const Ref typical = typical_of(arrivals);
  const Call& usual = job_.call(typical);
  std::vector<std::uint32_t> origins;
  origins.reserve(arrivals.size());
  Nanos someone_stays_until = holds_everyone(usual) ? trace::kAllTime.end : trace::kAllTime.start;
  for (const Ref ref : arrivals) {
    origins.push_back(ref.participant);
    const Nanos start = job_.call(ref).start;
    const Nanos behind = start - usual.start;
    const bool is_awaited = start <= someone_stays_until;
    someone_stays_until = std::max(someone_stays_until, job_.call(ref).end);
    const Nanos added = added_delay(ref, usual);
    if (behind <= 0 || !is_awaited) continue;
    const SinceMeeting own = before(ref, typical.participant);
    Nanos explained = 0;
    if (own.waited + own.late > 0) {
      const SinceMeeting theirs = before(typical, ref.participant);
      const Nanos held_up = own.waited - theirs.waited;
      explained = std::clamp<Nanos>(held_up + own.late - theirs.late, 0, behind);
      if (std::min(held_up, explained) > behind / 2) origins.back() = own.origin;
    }
    figures_[ref.participant][ref.call].late = std::min(added, behind - explained);
  }
  for (const Ref ref : arrivals) {
    Figures& figures = figures_[ref.participant][ref.call];
    figures.wait = job_.wait(ref).value_or(0);
    if (figures.wait == 0) continue;
    const std::size_t awaited = job_.awaited(arrivals, ref);
    figures.awaited = arrivals[awaited].participant;
    figures.origin = origins[awaited] == ref.participant ? figures.awaited : origins[awaited];
  }
}

/// A rank that sleeps 200 ms before a backward pass is 200 ms behind for each of DDP's buckets, but
/// that is one delay. So within a burst a call adds only the growth in how far the rank is behind,
/// or in how long its peer has stood still.
Nanos Lateness::added_delay(Ref late, const Call& usual) {
  const Call& call = job_.call(late);
  Burst& burst = bursts_[late.participant];
  if (!usual.joins_previous || burst.step != call.step) burst = {call.step};
  burst.stalled += burst.stalls.part_of(stood_still(usual, call.start));
  const Nanos delay = std::max({burst.counted, burst.stalled, call.start - usual.start});
  return delay - std::exchange(burst.counted, delay);
}

Lateness::SinceMeeting Lateness::before(Ref ref, std::uint32_t other) const {
  constexpr std::uint32_t kFurthestBack = 1024;
  const Nanos arrival = job_.call(ref).start;
  SinceMeeting stretch;
  Nanos longest = 0;
  for (std::uint32_t back = 1; back <= std::min(ref.call, kFurthestBack); ++back) {
    const Ref earlier{ref.participant, ref.call - back};
    const Call& call = job_.call(earlier);
    const Figures& figures = (*this)[earlier];
    // A call that was still running did not hold the rank up.
    const bool was_over = call.succeeded() && call.end <= arrival;
    if (was_over && brings_together(earlier, other)) {
      stretch.start = call.end;
      break;
    }
    stretch.late += figures.late;
    if (!was_over) continue;
    stretch.waited += figures.wait;
    if (figures.wait > longest) {
      longest = figures.wait;
      stretch.origin = figures.origin;
    }
  }
  return stretch;
}

bool Lateness::brings_together(Ref ref, std::uint32_t other) const {
  const Match& match = job_.match_of(ref);
  const std::span<const Ref> arrivals = job_.arrivals(match);
  if (arrivals.empty()) return false;
  if (is_point_to_point(job_.call(ref).kind)) {
    return std::ranges::find(arrivals, other, &Ref::participant) != arrivals.end();
  }
  return all_met_[job_.matching.match_of[ref.participant][ref.call]] &&
         std::ranges::binary_search(job_.matching.teams[match.team].members, other);
}

}  // namespace tracewick::analysis::ranks
