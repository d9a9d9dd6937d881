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

struct GroupRow {
  std::string group, group_ranks;
  std::uint32_t generation = 0, attempt = 0;
  Text backend;
  std::string ranks, absent_ranks;
  std::optional<MatchedBy> matched_by;
  std::int64_t calls = 0, unmatched = 0, untimed = 0, failed = 0;
  TRACEWICK_FIELDS(group, group_ranks, generation, attempt, backend, ranks, absent_ranks,
                   matched_by, calls, unmatched, untimed, failed)
};

struct CollectiveRow {
  std::string group, group_ranks;
  std::size_t group_size = 0;
  CollectiveKind kind{};
  Number bytes;
  std::int64_t calls = 0;
  Number total_ns;
  std::int64_t measured = 0;
  Number wait_ns, transfer_ns, algorithm_bytes_per_second, bus_bytes_per_second;
  TRACEWICK_FIELDS(group, group_ranks, group_size, kind, bytes, calls, total_ns, measured, wait_ns,
                   transfer_ns, algorithm_bytes_per_second, bus_bytes_per_second)
};

struct RankWaitRow {
  Owner owner;
  Number step;
  Nanos wait_ns = 0, transfer_ns = 0, late_ns = 0;
  bool warm_up = false;
  TRACEWICK_FIELDS(owner, step, wait_ns, transfer_ns, late_ns, warm_up)
};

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

/// One for each step, or a single one if there are none. Empty if no call was measured.
std::vector<RankWaitRow> waits_of(const Job& job, const Lateness& lateness, std::uint32_t id) {
  const Participant& own = job.participants[id];
  const std::vector<trace::Step>& steps = own.steps.list;
  std::vector<RankWaitRow> rows(std::max<std::size_t>(1, steps.size()),
                                {{own.id, own.pid, own.rank}});
  bool is_measured = false;
  Uncounted standing;
  Uncounted waiting;
  Uncounted running;
  for (std::uint32_t at = 0; at < own.calls.size(); ++at) {
    const Call& call = own.calls[at];
    const std::uint32_t step = steps.empty() ? 0 : call.step;
    if (step == kNone || job.arrivals(job.match_of({id, at})).empty()) continue;
    const Lateness::Figures& figures = lateness[{id, at}];
    const Nanos all_there = call.start + figures.wait;
    is_measured = true;
    rows[step].wait_ns += standing.part_of(stood_still(call, all_there));
    rows[step].transfer_ns +=
        running.part_of({call.start, call.end}) - waiting.part_of({call.start, all_there});
    rows[step].late_ns += figures.late;
  }
  if (!is_measured) return {};
  for (std::size_t at = 0; at < steps.size(); ++at) {
    rows[at].step = steps[at].number;
    rows[at].warm_up = !steps[at].is_steady();
    // An asynchronous call can outlast the step that issued it.
    rows[at].wait_ns = std::min(rows[at].wait_ns, steps[at].time.length());
    rows[at].transfer_ns =
        std::min(rows[at].transfer_ns, steps[at].time.length() - rows[at].wait_ns);
  }
  for (RankWaitRow& row : rows) row.transfer_ns = std::max<Nanos>(0, row.transfer_ns);
  return rows;
}

}  // namespace

Table groups(const Job& job) {
  std::vector<GroupRow> rows(job.matching.teams.size());
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> refs = job.matching.calls_of(match);
    const auto any = [&](auto holds) {
      return std::ranges::any_of(refs, [&](Ref ref) { return holds(job.call(ref)); }) ? 1 : 0;
    };
    GroupRow& count = rows[match.team];
    ++count.calls;
    count.unmatched += match.is_whole || job.matching.teams[match.team].group.size == 1 ? 0 : 1;
    count.untimed += any([](const Call& call) { return call.start == kUnknown; });
    count.failed += any([](const Call& call) { return call.failed; });
  }
  for (std::size_t at = 0; at < rows.size(); ++at) {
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
    GroupRow& row = rows[at];
    row.group = team.group.name;
    row.group_ranks = team.group.ranks;
    row.generation = team.group.generation;
    row.attempt = team.attempt;
    row.backend = text_or_null(team.group.backend);
    row.ranks = trace::ranks::rank_list(present);
    row.absent_ranks = trace::ranks::rank_list(absent);
    if (team.matched_by != MatchedBy::kNothing) row.matched_by = team.matched_by;
  }
  return {"groups", std::move(rows)};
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
  std::vector<CollectiveRow> rows;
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
    rows.push_back({.group = team.group.name,
                    .group_ranks = team.group.ranks,
                    .group_size = size,
                    .kind = kind,
                    .bytes = known_if(bytes != kUnknown, bytes),
                    .calls = totals.calls,
                    .total_ns = known_if(totals.timed > 0, totals.time),
                    .measured = totals.measured,
                    .wait_ns = known_if(totals.measured > 0, totals.wait),
                    .transfer_ns = known_if(totals.measured > 0, totals.transfer),
                    .algorithm_bytes_per_second = known_if(knows_transfer, std::llround(speed)),
                    .bus_bytes_per_second = known_if(knows_transfer, std::llround(bus_speed))});
  }
  return {"collectives", ranked(std::move(rows), &CollectiveRow::total_ns)};
}

Table rank_waits(const Job& job, const Lateness& lateness) {
  std::vector<RankWaitRow> rows;
  std::multimap<std::optional<std::int64_t>, std::uint32_t> by_rank;
  for (std::uint32_t id = 0; id < job.participants.size(); ++id) {
    by_rank.emplace(job.participants[id].rank, id);
  }
  for (const auto& [rank, id] : by_rank)
    std::ranges::move(waits_of(job, lateness, id), std::back_inserter(rows));
  return {"rank_waits", std::move(rows)};
}

}  // namespace tracewick::analysis::ranks
