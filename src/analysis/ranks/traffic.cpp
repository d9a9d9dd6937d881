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
  std::int64_t timed = 0;  ///< The calls that `total_ns` covers.
  std::int64_t measured = 0;
  Number wait_ns, transfer_ns, algorithm_bytes_per_second, bus_bytes_per_second;
  TRACEWICK_FIELDS(group, group_ranks, group_size, kind, bytes, calls, total_ns, timed, measured,
                   wait_ns, transfer_ns, algorithm_bytes_per_second, bus_bytes_per_second)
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

using TrafficKey =
    std::tuple<std::uint32_t, CollectiveKind, std::int64_t>;  // With a team and a size.

/// Each team's calls and time over the whole run. Every member reports the same collectives, so
/// their times are averaged. Sends are summed.
std::map<TrafficKey, Totals> whole_totals(const Job& job, std::span<const WholeTraffic> whole) {
  std::map<std::pair<ProcessId, trace::ranks::GroupKey>, std::pair<std::uint32_t, std::uint32_t>>
      teams;
  std::map<ProcessId, const Participant*> owners;
  for (std::uint32_t at = 0; at < job.matching.teams.size(); ++at) {
    for (const std::uint32_t id : job.matching.teams[at].members) {
      owners[job.participants[id].id] = &job.participants[id];
      teams[{job.participants[id].id, job.matching.teams[at].group}] = {at, id};
    }
  }
  std::map<TrafficKey, std::map<std::uint32_t, Totals>> by_member;
  for (const WholeTraffic& one : whole) {
    const auto owner = owners.find(one.process);
    if (owner == owners.end() || one.kind == CollectiveKind::kReceive) continue;
    const auto team = teams.find({one.process, owner->second->groups[one.group]});
    if (team == teams.end()) continue;
    Totals& totals = by_member[{team->second.first, one.kind, one.bytes}]
                              [one.kind == CollectiveKind::kSend ? 0 : team->second.second];
    totals.calls += one.calls;
    totals.timed += one.timed_calls;
    totals.time += one.time;
  }
  std::map<TrafficKey, Totals> all;
  for (const auto& [key, members] : by_member) {
    Totals& totals = all[key];
    for (const auto& [member, own] : members) {
      totals.calls = std::max(totals.calls, own.calls);
      totals.timed = std::max(totals.timed, own.timed);
      totals.time += own.time / std::ssize(members);
    }
  }
  return all;
}

/// Whether some rank's record of the call, or of its kernel, may have been overwritten.
bool is_too_early(const Job& job, const Match& match, Nanos calls_from) {
  return calls_from != trace::kAllTime.start &&
         std::ranges::any_of(job.matching.calls_of(match),
                             [&](Ref ref) { return job.call(ref).start < calls_from; });
}

/// For each team, the time on the job's clock from which all members still have their calls.
std::vector<Nanos> starts_of_whole_records(const Job& job) {
  std::vector<Nanos> starts;
  for (const Team& team : job.matching.teams) {
    Nanos& start = starts.emplace_back(trace::kAllTime.start);
    for (const std::uint32_t id : team.members) {
      if (const Nanos own = job.participants[id].calls_from; own != trace::kAllTime.start)
        start = std::max(start, job.clocks.correction_for(id)(own));
    }
  }
  return starts;
}

}  // namespace

Table groups(const Job& job, std::span<const WholeTraffic> whole) {
  const std::vector<Nanos> starts = starts_of_whole_records(job);
  std::vector<GroupRow> rows(job.matching.teams.size());
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> refs = job.matching.calls_of(match);
    const auto any = [&](auto holds) {
      return std::ranges::any_of(refs, [&](Ref ref) { return holds(job.call(ref)); }) ? 1 : 0;
    };
    GroupRow& count = rows[match.team];
    ++count.calls;
    count.failed += any([](const Call& call) { return call.failed; });
    if (is_too_early(job, match, starts[match.team])) continue;
    count.unmatched += match.is_whole || job.matching.teams[match.team].group.size == 1 ? 0 : 1;
    count.untimed += any([](const Call& call) { return call.start == kUnknown; });
  }
  std::vector<std::int64_t> whole_calls(rows.size());
  for (const auto& [key, totals] : whole_totals(job, whole))
    whole_calls[std::get<0>(key)] += totals.calls;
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
    row.calls = std::max(row.calls, whole_calls[at]);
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

Table collectives(const Job& job, std::span<const WholeTraffic> whole) {
  std::map<TrafficKey, Totals> all;
  for (const Match& match : job.matching.matches) {
    const std::span<const Ref> refs = job.matching.calls_of(match);
    const CollectiveKind kind = job.call(refs.front()).kind;
    std::int64_t bytes = kUnknown;
    for (const Ref ref : refs) bytes = std::max(bytes, job.call(ref).bytes);
    all[{match.team, is_point_to_point(kind) ? CollectiveKind::kSend : kind, bytes}].add(job,
                                                                                         match);
  }
  for (const auto& [key, stored] : whole_totals(job, whole)) {
    Totals& totals = all[key];
    totals.calls = std::max(totals.calls, stored.calls);
    if (stored.timed <= totals.timed) continue;
    totals.timed = stored.timed;
    totals.time = std::max(totals.time, stored.time);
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
                    .timed = totals.timed,
                    .measured = totals.measured,
                    .wait_ns = known_if(totals.measured > 0, totals.wait),
                    .transfer_ns = known_if(totals.measured > 0, totals.transfer),
                    .algorithm_bytes_per_second = known_if(knows_transfer, std::llround(speed)),
                    .bus_bytes_per_second = known_if(knows_transfer, std::llround(bus_speed))});
  }
  return {"collectives", ranked(std::move(rows), &CollectiveRow::total_ns)};
}

}  // namespace tracewick::analysis::ranks
