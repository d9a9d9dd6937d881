#include "trace/ranks/numbering.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "trace/median.hpp"
#include "trace/ranks/matching.hpp"

namespace tracewick::trace::ranks {

namespace {

using Calls = std::span<const NumberedCall>;

constexpr std::size_t kMostPairs = 256;
/// With two clocks, fewer pairs of calls cannot show whether the offset between them is steady.
constexpr std::size_t kFewestPairs = 6;
/// Shifts are tried this far around zero, and around the shift that the wall clocks suggest.
constexpr std::int64_t kReach = 16;
/// A shift must fit this many times better than the next best, and than no shift.
constexpr Nanos kClearlyBetter = 3;
/// Two profilers' clocks on one host can differ this much, and so can two ends of one collective.
constexpr Nanos kSlack = 200'000;
/// For calls that a rank may leave early, a shift counts only if it brings their ends this close.
constexpr Nanos kTogether = 2'000'000;

Calls::iterator at_number(Calls calls, std::int64_t number) {
  return std::ranges::lower_bound(calls, number, {}, &NumberedCall::number);
}

/// The gaps between two ranks' ends of some calls.
struct Gaps {
  std::vector<Nanos> sizes;
  std::vector<Nanos> changes;  ///< How much the gap changes from one call to the next.
  Nanos last = 0;

  void add(Nanos gap) {
    if (!sizes.empty()) changes.push_back(std::abs(gap - last));
    sizes.push_back(std::abs(gap));
    last = gap;
  }
};

/// How well the times of two ranks agree under one shift. If they share synchronising calls (see
/// `holds_everyone`), only those count: the root of a broadcast may end a whole step after another
/// rank.
struct Fit {
  std::size_t pairs = 0;
  std::size_t meetings = 0;  ///< The pairs that are synchronising calls.
  Nanos distance = 0;        ///< The median gap between the two ranks' ends.
  Nanos jitter = 0;          ///< The median change in that gap from one call to the next.
  bool is_possible = true;
  bool is_alike = true;  ///< Most calls agree in type and size.

  Fit(Calls reference, Calls own, std::int64_t shift, bool same_clock) {
    Gaps of_meetings;
    Gaps of_others;
    Interval offsets = same_clock ? Interval{0, 0} : kAllTime;
    std::size_t contradictions = 0;
    std::size_t differences = 0;
    for (auto one = at_number(own, reference.front().number - shift);
         one != own.end() && pairs < kMostPairs; ++one) {
      const auto other = at_number(reference, one->number + shift);
      if (other == reference.end()) break;
      if (other->number != one->number + shift) continue;
      const Call& ours = *one->call;
      const Call& theirs = *other->call;
      ++pairs;
      (holds_everyone(ours) ? of_meetings : of_others).add(theirs.end - ours.end);
      if (difference(ours, theirs) != Difference::kNothing) ++differences;
      if (!holds_everyone(ours)) continue;
      // Both ranks were in the call at one moment, which bounds the offset between their clocks.
      const Interval allowed{theirs.start - ours.end - kSlack, theirs.end - ours.start + kSlack};
      if (allowed.start > offsets.end || allowed.end < offsets.start) ++contradictions;
      if (!same_clock) offsets = allowed;
    }
    if (pairs == 0) return;
    meetings = of_meetings.sizes.size();
    // One meeting between two clocks shows no jitter.
    Gaps& gaps = meetings > 1 || of_others.sizes.empty() ? of_meetings : of_others;
    distance = median_of(std::move(gaps.sizes));
    if (!gaps.changes.empty()) jitter = median_of(std::move(gaps.changes));
    constexpr std::size_t kMisfitsOneIn = 4;  // Up to a quarter of the pairs may disagree.
    is_possible = kMisfitsOneIn * contradictions <= meetings;
    is_alike = kMisfitsOneIn * differences <= pairs;
  }

  [[nodiscard]] Nanos error(bool same_clock) const { return same_clock ? distance : jitter; }
  [[nodiscard]] bool holds_for(std::size_t fewest) const {
    return pairs >= fewest && is_possible && is_alike;
  }
};

/// Takes the first call of the rank that began later, and returns the shift that pairs it with the
/// other rank's call that ended nearest in time.
std::int64_t shift_by_wall_clocks(Calls reference, Calls own) {
  const auto nearest = [](Calls calls, const NumberedCall& wanted) {
    return std::ranges::min(
               calls, {},
               [&](const NumberedCall& one) { return std::abs(one.call->end - wanted.call->end); })
        .number;
  };
  return own.front().call->end > reference.front().call->end
             ? nearest(reference, own.front()) - own.front().number
             : reference.front().number - nearest(own, reference.front());
}

struct Shift {
  Nanos error = 0;
  std::int64_t by = 0;
};

/// The shift that fits clearly better than any other, if there is one.
std::optional<Shift> clear_shift(Calls reference, Calls own, std::int64_t suggested,
                                 bool same_clock) {
  std::set<std::int64_t> shifts;
  for (std::int64_t step = -kReach; step <= kReach; ++step) shifts.insert({step, suggested + step});
  std::vector<Shift> fitting;
  for (const std::int64_t shift : shifts) {
    const Fit fit(reference, own, shift, same_clock);
    if (fit.holds_for(same_clock ? 1 : kFewestPairs))
      fitting.push_back({fit.error(same_clock), shift});
  }
  std::ranges::sort(fitting, {}, &Shift::error);
  if (fitting.empty() ||
      (fitting.size() > 1 && kClearlyBetter * fitting[0].error >= fitting[1].error))
    return std::nullopt;
  return fitting.front();
}

}  // namespace

std::optional<std::int64_t> find_shift(Calls reference, Calls own, bool same_clock) {
  if (reference.empty() || own.empty()) return 0;
  const Fit unshifted(reference, own, 0, same_clock);

  const bool holds = unshifted.pairs != 0 && unshifted.is_possible;
  if (holds && unshifted.is_alike && unshifted.distance <= kSlack) return 0;

  const std::int64_t suggested = shift_by_wall_clocks(reference, own);

  // If two ranks start at the same number, the one with fewer calls began later or ended sooner.
  const bool may_begin_later = reference.front().number == own.front().number &&
                               reference.back().number != own.back().number;
  if (const std::optional<Shift> best = clear_shift(reference, own, suggested, same_clock)) {
    if (best->by == 0 || !holds || !unshifted.is_alike) return best->by;
    const bool is_better = kClearlyBetter * best->error < unshifted.error(same_clock);
    if (is_better && (unshifted.meetings > 1 || best->error <= kTogether)) return best->by;
    if (is_better && may_begin_later) return std::nullopt;
  }
  // A steady loop is so regular that every shift fits. But if the wall clocks agree this well, that
  // is no accident, so their shift is taken.
  const Fit by_clocks(reference, own, suggested, true);
  if (by_clocks.holds_for(kFewestPairs) && by_clocks.distance <= kSlack) return suggested;
  if (holds && (!may_begin_later || Fit(reference, own, 0, true).is_possible)) return 0;
  return std::nullopt;
}

}  // namespace tracewick::trace::ranks
