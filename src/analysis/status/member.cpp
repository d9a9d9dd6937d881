#include "analysis/status/member.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

namespace tracewick::analysis::status {

namespace {

/// The latest call of each group, and of each peer and tag, and those that did not succeed.
trace::Communication present_of(const trace::Communication& all) {
  constexpr std::size_t kMostCalls = 256;
  trace::Communication kept{all.groups};
  std::set<std::tuple<std::uint32_t, trace::CollectiveKind, Number, std::int64_t>> seen;
  for (const trace::Collective& call : std::views::reverse(all.collectives)) {
    const bool has_room = kept.collectives.size() < kMostCalls;
    const bool is_latest =
        is_point_to_point(call.kind)
            ? has_room && seen.emplace(call.group, call.kind, call.peer, call.tag).second
            : seen.insert({call.group, {}, {}, 0}).second;
    if (is_latest || (has_room && (call.failed || !call.end))) kept.collectives.push_back(call);
  }
  std::ranges::reverse(kept.collectives);
  return kept;
}

}  // namespace

Member::Member(const trace::Part& part, const trace::Process& process)
    : owner(trace::owner_of(process)),
      name(process.name),
      host(process.host),
      clock(process.clock),
      parent_pid(process.parent_pid),
      state(process.state),
      time(process.time),
      read_at(process.read_at),
      endings(process.endings) {
  const std::vector<trace::Gap>& gaps = process.omissions.gaps;
  paused = !gaps.empty() && gaps.back().paused && gaps.back().time.end >= time.end;
  if (!process.steps.list.empty()) last_step = process.steps.list.back();
  // Another tool's trace is a window, whose last collective need not be the rank's.
  const bool is_ours = read_at || process.costs;  // Our exports keep the latter.
  sees_collectives = is_ours && part.losses.count("collectives_missing") == 0;
  communication = sees_collectives ? present_of(process.communication)
                                   : trace::Communication{process.communication.groups};
}

void Member::add_open_slice(const trace::Track& track, OpenSlice slice, bool runs_loop) {
  // A thread that was blocked when a pause began has not ended its calls, but may have left them.
  if (paused) return;
  if (runs_loop) {
    if (threads.empty() || threads.front().tid != track.tid)
      threads.insert(threads.begin(), {track.tid, track.name});
  } else if (threads.empty() || threads.back().tid != track.tid) {
    threads.push_back({track.tid, track.name});
  }
  (runs_loop ? threads.front() : threads.back()).slices.push_back(std::move(slice));
}

}  // namespace tracewick::analysis::status
