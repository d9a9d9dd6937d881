#include "analysis/ranks/traffic.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "trace/ranks/rank_list.hpp"

namespace tracewick::analysis::ranks {
namespace {

using trace::CollectiveKind;
using trace::ranks::MatchedBy;
using trace::ranks::Team;

/// The bytes that cross one rank's link for each byte of the buffer, as in NCCL's benchmarks.
double bus_factor(CollectiveKind kind, double ranks) {
  switch (kind) {
    case CollectiveKind::kAllReduce:
      return 2 * (ranks - 1) / ranks;
    case CollectiveKind::kAllGather:
    case CollectiveKind::kReduceScatter:
    case CollectiveKind::kAllToAll:
    case CollectiveKind::kGather:
    case CollectiveKind::kScatter:
      return (ranks - 1) / ranks;
    default:
      return 1;
  }
}

std::optional<std::int64_t> known_if(bool is_known, std::int64_t value) {
  return is_known ? std::optional(value) : std::nullopt;
}

struct Totals {
  std::int64_t calls = 0;
  std::int64_t timed = 0;
  std::int64_t measured = 0;
  Nanos time = 0;
  Nanos wait = 0;
  Nanos transfer = 0;

  void add(const Job& job, const Match& match) {
    ++calls;
    Nanos times = 0;
    Nanos waits = 0;
    Nanos count = 0;
    for (const Ref ref : job.matching.calls_of(match)) {
      const Call& call = job.call(ref);
      if (call.end == kUnknown) continue;
      times += call.end - call.start;
      waits += job.wait(ref).value_or(0);
      ++count;
    }
    if (count == 0) return;
    ++timed;
    time += times / count;
    const std::span<const Ref> arrivals = job.arrivals(match);
    if (arrivals.empty()) return;
    ++measured;
    wait += waits / count;
    Nanos end = trace::kAllTime.start;
    for (const Ref ref : arrivals) end = std::max(end, job.call(ref).end);
    transfer += end - job.call(arrivals.back()).start;
  }
};

struct StepWaits {
  bool is_measured = false;
  Nanos wait = 0;
  Nanos time = 0;
  Nanos late = 0;
};

/// One for each step, or a single one if there are none.
std::vector<StepWaits> waits_of(const Job& job, const Lateness& lateness, std::uint32_t id) {
  const Participant& own = job.participants[id];
  std::vector<StepWaits> all(std::max<std::size_t>(1, own.steps.list.size()));
  Uncounted waiting;
  Uncounted running;
  for (std::uint32_t at = 0; at < own.calls.size(); ++at) {
    const Call& call = own.calls[at];
    const std::uint32_t step = own.steps.list.empty() ? 0 : call.step;
    if (step == kNone || job.arrivals(job.match_of({id, at})).empty()) continue;
    const Lateness::Figures& figures = lateness[{id, at}];
    all[step].is_measured = true;
    all[step].wait += waiting.part_of({call.start, call.start + figures.wait});
    all[step].time += running.part_of({call.start, call.end});
    all[step].late += figures.late;
  }
  return all;
}

}  // namespace

Table groups(const Job& job) {
  struct Counts {
    std::int64_t calls = 0, unmatched = 0, untimed = 0, failed = 0;
  };
  std::vector<Counts> counts(job.matching.teams.size());
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> refs = job.matching.calls_of(match);
    const auto any = [&](auto holds) {
      return std::ranges::any_of(refs, [&](Ref ref) { return holds(job.call(ref)); }) ? 1 : 0;
    };
    Counts& count = counts[match.team];
    ++count.calls;
    count.unmatched += match.is_whole || job.matching.teams[match.team].group.size == 1 ? 0 : 1;
    count.untimed += any([](const Call& call) { return call.start == kUnknown; });
    count.failed += any([](const Call& call) { return call.failed; });
  }
  Table table{"groups",
              {"group", "group_ranks", "generation", "attempt", "backend", "ranks", "absent_ranks",
               "matched_by", "calls", "unmatched", "untimed", "failed"}};
  for (std::size_t at = 0; at < counts.size(); ++at) {
    const Team& team = job.matching.teams[at];
    std::vector<std::int64_t> present;
    present.reserve(team.members.size());
    for (const std::uint32_t id : team.members) {
      present.push_back(job.participants[id].rank.value_or(-1));
    }
    std::ranges::sort(present);
    std::vector<std::int64_t> absent = trace::ranks::ranks_in(team.group.ranks).listed();
    std::erase_if(absent,
                  [&](std::int64_t rank) { return std::ranges::binary_search(present, rank); });
    const char* const method = team.matched_by == MatchedBy::kOrder ? "order" : "sequence";
    table.add(team.group.name, team.group.ranks, team.group.generation, team.attempt,
              text_or_null(team.group.backend), trace::ranks::rank_list(present),
              trace::ranks::rank_list(absent),
              team.matched_by == MatchedBy::kNothing ? std::nullopt : std::optional(method),
              counts[at].calls, counts[at].unmatched, counts[at].untimed, counts[at].failed);
  }
  return table;
}

Table collectives(const Job& job) {
  std::map<std::tuple<std::uint32_t, CollectiveKind, std::int64_t>, Totals> all;
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> refs = job.matching.calls_of(match);
    const CollectiveKind kind = job.call(refs.front()).kind;
    std::int64_t bytes = kUnknown;
    for (const Ref ref : refs) bytes = std::max(bytes, job.call(ref).bytes);
    all[{match.team, is_point_to_point(kind) ? CollectiveKind::kSend : kind, bytes}].add(job,
                                                                                         match);
  }
  Table table{
      "collectives",
      {"group", "group_ranks", "group_size", "kind", "bytes", "calls", "total_ns", "measured",
       "wait_ns", "transfer_ns", "algorithm_bytes_per_second", "bus_bytes_per_second"}};
  for (const auto& [key, totals] : all) {
    const auto& [position, kind, bytes] = key;
    const Team& team = job.matching.teams[position];
    const std::size_t size = std::max<std::size_t>(team.group.size, team.members.size());
    // The last rank to arrive may be one that is not in the trace.
    const bool knows_transfer = totals.transfer > 0 && bytes > 0 &&
                                (size == team.members.size() || kind == CollectiveKind::kSend);
    const double speed = 1e9 * static_cast<double>(bytes) * static_cast<double>(totals.measured) /
                         static_cast<double>(std::max<Nanos>(1, totals.transfer));
    const double bus_speed = speed * bus_factor(kind, static_cast<double>(size));
    table.add(
        team.group.name, team.group.ranks, size, label_of(kind), known_if(bytes != kUnknown, bytes),
        totals.calls, known_if(totals.timed > 0, totals.time), totals.measured,
        known_if(totals.measured > 0, totals.wait), known_if(totals.measured > 0, totals.transfer),
        known_if(knows_transfer, std::llround(speed)),
        known_if(knows_transfer, std::llround(bus_speed)));
  }
  constexpr std::size_t kTotal = 6;
  std::ranges::stable_sort(table.rows, std::greater{},
                           [](const std::vector<Cell>& row) -> const Cell& { return row[kTotal]; });
  return table;
}

Table rank_waits(const Job& job, const Lateness& lateness) {
  Table table{"rank_waits",
              {"rank", "step", "wait_ns", "transfer_ns", "late_ns", "warm_up", "pid"}};
  std::multimap<std::optional<std::int64_t>, std::uint32_t> by_rank;
  for (std::uint32_t id = 0; id < job.participants.size(); ++id) {
    by_rank.emplace(job.participants[id].rank, id);
  }
  for (const auto& [rank, id] : by_rank) {
    const Participant& own = job.participants[id];
    const std::vector<trace::Step>& steps = own.steps.list;
    const std::vector<StepWaits> all = waits_of(job, lateness, id);
    if (std::ranges::none_of(all, &StepWaits::is_measured)) continue;
    for (std::size_t at = 0; at < all.size(); ++at) {
      table.add(rank, steps.empty() ? std::nullopt : std::optional(steps[at].number), all[at].wait,
                std::max<Nanos>(0, all[at].time - all[at].wait), all[at].late,
                !steps.empty() && steps[at].warm_up, own.pid);
    }
  }
  return table;
}

}  // namespace tracewick::analysis::ranks
