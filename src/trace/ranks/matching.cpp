#include "trace/ranks/matching.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "trace/ranks/descriptions.hpp"
#include "trace/ranks/numbering.hpp"

namespace tracewick::trace::ranks {
namespace {

/// One participant's calls in one group.
struct Series {
  std::uint32_t participant = 0;
  const Participant* owner = nullptr;
  std::vector<std::uint32_t> calls;

  [[nodiscard]] const Call& call(std::size_t at) const { return owner->calls[calls[at]]; }
  [[nodiscard]] Nanos start() const { return std::max(owner->life.start, call(0).start); }
};
using Attempt = std::vector<const Series*>;

/// After a restart the same ranks use the same names and numbers again, in new processes.
std::vector<Attempt> attempts_of(std::vector<Series>& all) {
  std::ranges::stable_sort(all, {}, &Series::start);
  std::map<std::optional<std::int64_t>, Attempt> by_rank;
  for (const Series& series : all) by_rank[series.owner->rank].push_back(&series);
  const std::size_t each = by_rank.begin()->second.size();
  std::vector<Attempt> attempts;
  // If all ranks have equally many processes, their order gives the attempts. This needs no common
  // clock, so it is tried first.
  if (each > 1 &&
      std::ranges::all_of(by_rank, [each](const auto& own) { return own.second.size() == each; })) {
    attempts.resize(each);
    for (const auto& [rank, own] : by_rank) {
      for (std::size_t at = 0; at < each; ++at) attempts[at].push_back(own[at]);
    }
    return attempts;
  }
  std::set<std::optional<std::int64_t>> present;
  std::map<std::string_view, Nanos> last_alive;
  for (const Series& series : all) {
    const Participant& owner = *series.owner;
    const auto alive = last_alive.find(owner.clock);
    const bool outlived_all = by_rank.size() < all.size() && !owner.clock.empty() &&
                              alive != last_alive.end() && alive->second < owner.life.start;
    if (attempts.empty() || present.contains(owner.rank) || outlived_all) {
      attempts.emplace_back();
      present.clear();
      last_alive.clear();
    }
    attempts.back().push_back(&series);
    present.insert(owner.rank);
    Nanos& until = last_alive.try_emplace(owner.clock, owner.life.end).first->second;
    until = std::max(until, owner.life.end);
  }
  return attempts;
}

/// Profilers start and stop at different points on each rank. Counting within each numbered step
/// then keeps the ranks together.
bool counts_within_steps(const Attempt& attempt) {
  std::set<std::pair<std::int64_t, std::ptrdiff_t>> shapes;
  Interval shared = kAllTime;
  for (const Series* series : attempt) {
    const Steps& steps = series->owner->steps;
    if (steps.source != StepSource::kProfilerStep || steps.list.empty()) return false;
    shapes.emplace(steps.list.front().number,
                   std::ranges::count_if(series->calls, [&](std::uint32_t call) {
                     return !is_point_to_point(series->owner->calls[call].kind);
                   }));
    shared = {std::max(shared.start, steps.list.front().number),
              std::min(shared.end, steps.list.back().number)};
  }
  return shapes.size() > 1 && shared.start <= shared.end;
}

/// Calls with equal keys are one match.
struct Entry {
  std::uint32_t channel = 0;  ///< 0 for collectives; another for each sender, receiver and tag.
  std::uint32_t repeat = 0;
  std::int64_t number = 0;
  Ref ref;

  [[nodiscard]] auto key() const { return std::tuple(channel, number, repeat); }
};

class TeamMatcher {
 public:
  TeamMatcher(std::span<const Participant> participants, Matching& matching)
      : participants_(participants), matching_(matching) {}

  void run(Team team, const Attempt& attempt) {
    has_sequence_ = std::ranges::all_of(attempt, [](const Series* series) {
      return std::ranges::all_of(series->calls, [&](std::uint32_t at) {
        const Call& call = series->owner->calls[at];
        return call.sequence != kUnknown || is_point_to_point(call.kind);
      });
    });
    within_steps_ = counts_within_steps(attempt);
    matches_ = team.group.name != kUnknownGroup && attempt.front()->owner->rank;
    for (const Series* series : attempt) {
      team.members.push_back(series->participant);
      add_entries(*series);
    }
    std::ranges::sort(team.members);
    if (matches_ && !align_numbers()) {
      matches_ = false;
      entries_.clear();
      for (const Series* series : attempt) add_entries(*series);
    }
    if (matches_) team.matched_by = used_order_ ? MatchedBy::kOrder : MatchedBy::kSequence;
    if (matches_ && used_time_) team.matched_by = MatchedBy::kTime;
    matching_.teams.push_back(std::move(team));

    std::ranges::sort(entries_, {}, [](const Entry& entry) {
      return std::pair(entry.key(), entry.ref.participant);
    });
    std::int64_t place = 0;
    for (auto first = entries_.begin(); first != entries_.end(); ++place) {
      const auto last = std::find_if(first, entries_.end(),
                                     [&](const Entry& next) { return next.key() != first->key(); });
      if (first != entries_.begin() && first[-1].channel != first->channel) place = 0;
      const bool is_numbered = !used_order_ || (first->channel == 0 && has_sequence_);
      add_match({first, last}, is_numbered ? first->number : place);
      first = last;
    }
  }

 private:
  std::uint32_t channel_for(const Call& call, std::int64_t rank) {
    if (!is_point_to_point(call.kind)) return 0;
    const bool sends = call.kind == CollectiveKind::kSend;
    const auto next = static_cast<std::uint32_t>(channels_.size() + 1);
    return channels_
        .try_emplace({sends ? rank : call.peer, sends ? call.peer : rank, call.tag}, next)
        .first->second;
  }

  void add_entries(const Series& series) {
    const Participant& owner = *series.owner;
    std::map<std::pair<std::uint32_t, std::int64_t>, std::uint32_t> repeats;
    std::int64_t step = kUnknown;
    for (const std::uint32_t at : series.calls) {
      const Call& call = owner.calls[at];
      Entry entry{.ref = {series.participant, at}};
      if (within_steps_ && call.step != kNone) step = owner.steps.list[call.step].number;
      if (!matches_ || (is_point_to_point(call.kind) && call.peer < 0)) {
        entry.channel = kNone;
        entry.number = std::ssize(entries_);
      } else {
        entry.channel = channel_for(call, owner.rank.value_or(0));
        const bool is_numbered = entry.channel == 0 ? has_sequence_ : call.sequence != kUnknown;
        used_order_ = used_order_ || !is_numbered;
        entry.number = is_numbered ? call.sequence : step;
        entry.repeat = repeats[{entry.channel, entry.number}]++;
        if (!is_numbered && !within_steps_) entry.number = std::exchange(entry.repeat, 0);
      }
      entries_.push_back(entry);
    }
  }

  /// Shifts the numbers of ranks whose traces began at another call than the first rank's. Step
  /// numbers are shifted too, since each profiler counts them from its own start. Returns false if
  /// a shift is uncertain.
  bool align_numbers() {
    using Key = std::pair<std::uint32_t, std::uint32_t>;  // A channel and a participant.
    std::map<Key, std::vector<NumberedCall>> lists;
    if (std::ranges::all_of(entries_,
                            [this](const Entry& entry) { return is_numbered_by_job(entry); }))
      return true;
    for (const Entry& entry : entries_) {
      const Call& call = participants_[entry.ref.participant].calls[entry.ref.call];
      if (entry.channel == kNone || entry.number == kUnknown || entry.repeat != 0) continue;
      if (!call.succeeded()) continue;
      lists[{entry.channel, entry.ref.participant}].push_back({entry.number, &call});
    }
    std::map<Key, std::int64_t> shifts;
    for (auto& [key, own] : lists) {
      std::ranges::stable_sort(own, {}, &NumberedCall::number);
      const auto& [first, reference] = *lists.lower_bound({key.first, 0});
      if (first == key) continue;
      const Participant& one = participants_[key.second];
      const Participant& other = participants_[first.second];
      const std::optional<std::int64_t> shift =
          find_shift(reference, own, !one.clock.empty() && one.clock == other.clock);
      if (!shift) return false;
      shifts[key] = *shift;
      used_time_ = used_time_ || *shift != 0;
    }
    for (Entry& entry : entries_) {
      if (entry.number != kUnknown) entry.number += shifts[{entry.channel, entry.ref.participant}];
    }
    return true;
  }

  /// Whether the entry's number counts from the group's first call, and not from the trace's first.
  /// NCCL reports its own count even to a trace that begins later; Gloo does not.
  [[nodiscard]] bool is_numbered_by_job(const Entry& entry) const {
    const Participant& owner = participants_[entry.ref.participant];
    return owner.counts_from_first ||
           (entry.channel == 0 && has_sequence_ &&
            (owner.calls[entry.ref.call].on_device || owner.clock.empty()));
  }

  void add_match(std::span<const Entry> entries, std::int64_t number) {
    const auto call = [this](const Entry& entry) -> const Call& {
      return participants_[entry.ref.participant].calls[entry.ref.call];
    };
    Match match{.team = static_cast<std::uint32_t>(matching_.teams.size() - 1),
                .count = static_cast<std::uint32_t>(entries.size()),
                .first = matching_.refs.size(),
                .number = number};
    for (const Entry& entry : entries) {
      matching_.refs.push_back(entry.ref);
      matching_.match_of[entry.ref.participant][entry.ref.call] =
          static_cast<std::uint32_t>(matching_.matches.size());
      if (difference(call(entries.front()), call(entry)) != Difference::kNothing) {
        match.agrees = false;
      }
    }
    const std::size_t due =
        entries.front().channel == 0 ? matching_.teams.back().members.size() : 2;
    match.is_whole = match.agrees && match.count > 1 && match.count == due;
    matching_.matches.push_back(match);
  }

  std::span<const Participant> participants_;
  Matching& matching_;
  bool matches_ = false;
  bool has_sequence_ = false;
  bool within_steps_ = false;
  bool used_order_ = false;
  bool used_time_ = false;
  std::map<std::tuple<std::int64_t, std::int64_t, std::int32_t>, std::uint32_t> channels_;
  std::vector<Entry> entries_;
};

}  // namespace

Matching match_calls(std::span<const Participant> participants) {
  Matching matching;
  // A process without a rank is matched with nobody.
  std::map<std::pair<GroupKey, std::uint32_t>, std::vector<Series>> by_group;
  std::size_t calls = 0;
  for (std::uint32_t id = 0; id < participants.size(); ++id) {
    const Participant& owner = participants[id];
    calls += matching.match_of.emplace_back(owner.calls.size()).size();
    std::vector<std::vector<Series>*> lists(owner.groups.size());
    for (std::uint32_t at = 0; at < owner.calls.size(); ++at) {
      const std::uint32_t group = owner.calls[at].group;
      std::vector<Series>*& list = lists[group];
      if (list == nullptr) list = &by_group[{owner.groups[group], owner.rank ? kNone : id}];
      if (list->empty() || list->back().participant != id) list->push_back({id, &owner});
      list->back().calls.push_back(at);
    }
  }
  matching.refs.reserve(calls);
  for (auto& [key, all] : by_group) {
    std::uint32_t number = 0;
    for (const Attempt& attempt : attempts_of(all)) {
      TeamMatcher(participants, matching).run({key.first, number++}, attempt);
    }
  }
  return matching;
}

Difference difference(const Call& left, const Call& right) {
  using enum CollectiveKind;
  const bool is_pair = is_point_to_point(left.kind) && is_point_to_point(right.kind);
  if (left.kind == kOther || right.kind == kOther) return Difference::kNothing;
  if (left.kind != right.kind && !is_pair) return Difference::kType;
  // In these, each rank may rightly hold another amount.
  const bool sizes_are_free =
      left.kind == kAllToAll || left.kind == kGather || left.kind == kScatter;
  if (!sizes_are_free && left.bytes != right.bytes && std::min(left.bytes, right.bytes) >= 0) {
    return Difference::kSize;
  }
  const bool roots_differ = left.peer != right.peer && std::min(left.peer, right.peer) >= 0;
  return roots_differ && !is_pair ? Difference::kRoot : Difference::kNothing;
}

bool holds_everyone(const Call& call) { return holds_everyone(call.kind, call.bytes); }

}  // namespace tracewick::trace::ranks
