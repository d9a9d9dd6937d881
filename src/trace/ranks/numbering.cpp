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
/// Between two clocks, fewer pairs say nothing about how steady their difference is.
constexpr std::size_t kFewestPairs = 6;
/// Shifts are tried this far around none, and around the one that the wall clocks suggest.
constexpr std::int64_t kReach = 16;
/// A shift must fit this many times better than none.
constexpr Nanos kClearlyBetter = 3;
/// Two profilers on one host can be this far apart, and their ends of one collective too.
constexpr Nanos kSlack = 200'000;
/// Calls that a rank may leave early show a shift only if their ends then agree this well.
constexpr Nanos kTogether = 2'000'000;

Calls::iterator at_number(Calls calls, std::int64_t number) {
  return std::ranges::lower_bound(calls, number, {}, &NumberedCall::number);
}

/// The gaps between two ranks' ends of some calls.
struct Gaps {
  std::vector<Nanos> sizes;
  std::vector<Nanos> changes;  ///< From one call to the next.
  Nanos last = 0;

  void add(Nanos gap) {
    if (!sizes.empty()) changes.push_back(std::abs(gap - last));
    sizes.push_back(std::abs(gap));
    last = gap;
  }
};

/// How well the times of two ranks agree under one shift. If they share calls that hold everyone,
/// only those count: the root of a broadcast may end a whole step after another rank.
struct Fit {
  std::size_t pairs = 0;
  std::size_t meetings = 0;  ///< The pairs that hold everyone.
  Nanos distance = 0;        ///< The median between the ends.
  Nanos jitter = 0;          ///< The median change in that from one call to the next.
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
      // Both ranks were in it at one moment, which confines the offset between their clocks.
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
    is_possible = 4 * contradictions <= meetings;
    is_alike = 4 * differences <= pairs;
  }

  [[nodiscard]] Nanos error(bool same_clock) const { return same_clock ? distance : jitter; }
  [[nodiscard]] bool holds_for(std::size_t fewest) const {
    return pairs >= fewest && is_possible && is_alike;
  }
};

/// The shift that gives the later of the two first calls to the one that ended nearest to it.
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

  // Of two ranks that count from one number, the one with fewer calls began later or ended sooner.
  const bool may_begin_later = reference.front().number == own.front().number &&
                               reference.back().number != own.back().number;
  if (const std::optional<Shift> best = clear_shift(reference, own, suggested, same_clock)) {
    if (best->by == 0 || !holds || !unshifted.is_alike) return best->by;
    const bool is_better = kClearlyBetter * best->error < unshifted.error(same_clock);
    if (is_better && (unshifted.meetings > 1 || best->error <= kTogether)) return best->by;
    if (is_better && may_begin_later) return std::nullopt;
  }
  // The rhythm of a steady loop fits every shift. Wall clocks that agree this well are no accident.
  const Fit by_clocks(reference, own, suggested, true);
  if (by_clocks.holds_for(kFewestPairs) && by_clocks.distance <= kSlack) return suggested;
  if (holds && (!may_begin_later || Fit(reference, own, 0, true).is_possible)) return 0;
  return std::nullopt;
}

}  // namespace tracewick::trace::ranks
