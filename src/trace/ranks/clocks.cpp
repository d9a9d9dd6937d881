#include "trace/ranks/clocks.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

namespace tracewick::trace::ranks {
namespace {

Clocks group_by_clock(std::span<const Participant> participants) {
  std::vector<std::uint32_t> order(participants.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t id) {
    return std::tuple(participants[id].calls.empty(), !participants[id].rank, participants[id].rank,
                      id);
  });
  Clocks clocks{.of_participant = std::vector<std::uint32_t>(participants.size())};
  std::map<std::tuple<std::string_view, std::uint32_t, std::int64_t>, std::uint32_t> ids;
  std::map<std::uint32_t, std::int64_t> first_rank_of_part;
  for (const std::uint32_t id : order) {
    const Participant& one = participants[id];
    const bool is_named = !one.clock.empty();
    const std::int64_t rank = one.rank.value_or(
        first_rank_of_part.try_emplace(one.part, one.rank.value_or(-1)).first->second);
    const auto [entry, added] =
        ids.try_emplace({one.clock, is_named ? 0 : one.part, is_named ? 0 : rank}, ids.size());
    if (added) clocks.all.push_back({.is_named = is_named});
    clocks.all[entry->second].participants.push_back(id);
    clocks.of_participant[id] = entry->second;
  }
  return clocks;
}

class Aligner {
 public:
  Aligner(std::span<const Participant> participants, const Matching& matching, Clocks& clocks)
      : participants_(participants), matching_(matching), clocks_(clocks) {}

  /// Fits each clock that shares a collective with a fitted clock. Returns whether there was any.
  bool fit_neighbours(bool with_all_to_all) {
    std::map<std::uint32_t, std::vector<Meeting>> meetings;
    for (const Match& match : matching_.matches) {
      if (match.is_whole && find_sides(match, with_all_to_all)) add_meetings(meetings);
    }
    for (auto& [id, own] : meetings) clocks_.all[id].fit = fit_clock(std::move(own), trust_in(id));
    return !meetings.empty();
  }

 private:
  bool find_sides(const Match& match, bool with_all_to_all) {
    for (const std::uint32_t clock : present_) sides_[clock] = kAllTime;
    present_.clear();
    for (const Ref ref : matching_.calls_of(match)) {
      const Call& call = participants_[ref.participant].calls[ref.call];
      const bool meets =
          holds_everyone(call) || (with_all_to_all && call.kind == CollectiveKind::kAllToAll);
      if (!meets || !call.succeeded()) return false;
      on_device_ = call.on_device;
      const std::uint32_t clock = clocks_.of_participant[ref.participant];
      Interval& side = sides_[clock];
      if (side == kAllTime) present_.push_back(clock);
      side = {std::max(side.start, call.start), std::min(side.end, call.end)};
    }
    // If the calls of ranks on one clock do not overlap, they were not the same collective.
    return std::ranges::none_of(present_,
                                [this](std::uint32_t clock) { return sides_[clock].length() < 0; });
  }

  void add_meetings(std::map<std::uint32_t, std::vector<Meeting>>& meetings) const {
    std::optional<Meeting> best;
    for (const std::uint32_t clock : present_) {
      const std::optional<ClockFit>& fit = clocks_.all[clock].fit;
      if (!fit) continue;
      const auto [start, end] = sides_[clock];
      const Nanos error = std::max(fit->error_at(start), fit->error_at(end));
      if (best && best->reference_error <= error) continue;
      best = {{}, {fit->correction(start), fit->correction(end)}, error, on_device_};
    }
    if (!best) return;
    for (const std::uint32_t clock : present_) {
      if (!clocks_.all[clock].fit) meetings[clock].emplace_back(*best).own = sides_[clock];
    }
  }

  [[nodiscard]] Trust trust_in(std::uint32_t id) const {
    const Clock& clock = clocks_.all[id];
    if (clock.is_named && clocks_.all.front().is_named) return Trust::kNever;
    const std::string& host = participants_[clock.participants.front()].host;
    const bool same_host = host == participants_[clocks_.all.front().participants.front()].host;
    return same_host && !host.empty() ? Trust::kUnlessContradicted : Trust::kUnlessEndsDiffer;
  }

  std::span<const Participant> participants_;
  const Matching& matching_;
  Clocks& clocks_;
  std::vector<Interval> sides_ = std::vector(clocks_.all.size(), kAllTime);
  std::vector<std::uint32_t> present_;
  bool on_device_ = false;
};

}  // namespace

Clocks align_clocks(std::span<const Participant> participants, const Matching& matching) {
  Clocks clocks = group_by_clock(participants);
  if (clocks.all.empty()) return clocks;
  clocks.all.front().fit.emplace();
  Aligner aligner(participants, matching, clocks);
  const auto is_fitted = [](const Clock& clock) { return clock.fit.has_value(); };
  // Clocks that share no group with the reference are reached through those that do. An all_to_all
  // nearly always synchronises all ranks, so it is a better fallback than the wall clocks.
  while (!std::ranges::all_of(clocks.all, is_fitted) &&
         (aligner.fit_neighbours(false) || aligner.fit_neighbours(true))) {
  }
  return clocks;
}

}  // namespace tracewick::trace::ranks
