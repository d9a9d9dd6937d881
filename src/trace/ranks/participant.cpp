#include "trace/ranks/participant.hpp"

#include <algorithm>

#include "trace/ranks/rank_list.hpp"

namespace tracewick::trace::ranks {
namespace {

/// Rejects times so extreme that their differences could overflow.
bool is_plausible(Nanos time) {
  constexpr Nanos kLimit = 3'000'000'000'000'000'000;
  return time > -kLimit / 8 && time < kLimit;
}

Call call_of(const Collective& collective, const Participant& owner) {
  Call call{.sequence = collective.sequence.value_or(kUnknown),
            .bytes = size_of(collective, owner.groups[collective.group].size),
            .peer = static_cast<std::int32_t>(collective.peer.value_or(-1)),
            // NCCL ignores tags, but a recording's sequence numbers count within each tag.
            .tag = static_cast<std::int32_t>(
                collective.on_device && !collective.sequence ? 0 : collective.tag),
            .group = collective.group,
            .step = static_cast<std::uint32_t>(
                owner.steps.index_at(collective.call.start).value_or(kNone)),
            .kind = collective.kind,
            .on_device = collective.on_device,
            .failed = collective.failed};
  // Gloo marks a message as begun only once it has posted it, when it may have arrived already.
  const bool starts_with_call =
      !collective.on_device && (!collective.start || is_point_to_point(collective.kind));
  const Nanos start =
      starts_with_call ? collective.call.start : collective.start.value_or(kUnknown);
  if (!is_plausible(start)) return call;
  call.start = start;
  if (collective.end && is_plausible(*collective.end)) call.end = std::max(start, *collective.end);
  return call;
}

}  // namespace

/// Follows NCCL's own benchmarks, which use the largest buffer that takes part.
std::int64_t size_of(const Collective& collective, std::int64_t group_size) {
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 42U;
  const std::int64_t input = std::min(collective.input_bytes.value_or(-1), kMostBytes);
  const std::int64_t output = std::min(collective.output_bytes.value_or(-1), kMostBytes);
  std::int64_t bytes = std::max(input, output);
  if (collective.kind == CollectiveKind::kBarrier) return 0;
  if (collective.kind == CollectiveKind::kAllToAll && input >= 0) bytes = input;
  const bool knows_only_share = (collective.kind == CollectiveKind::kAllGather && output < 0) ||
                                (collective.kind == CollectiveKind::kReduceScatter && input < 0);
  if (knows_only_share) bytes = group_size == 0 ? -1 : bytes * std::min(group_size, kMostRanks);
  return bytes < 0 ? kUnknown : bytes;
}

Participant participant_of(const Process& process, std::uint32_t position) {
  Participant participant{.position = position,
                          .id = process.id,
                          .pid = process.pid,
                          .rank = process.rank,
                          .host = process.host,
                          .clock = process.clock,
                          .state = process.state,
                          .life = process.time,
                          .events_from = process.time.start};
  const std::vector<Collective>& collectives = process.communication.collectives;
  if (collectives.empty()) return participant;
  participant.steps = process.steps;
  if (const Track* const loop = process.loop_thread()) {
    participant.events_from = std::max(participant.events_from, loop->complete_from);
  }
  participant.calls_from = process.communication.complete_from;
  if (std::ranges::any_of(collectives, &Collective::on_device)) {
    for (const Track& track : process.tracks) {
      if (track.kind == TrackKind::kStream)
        participant.calls_from = std::max(participant.calls_from, track.complete_from);
    }
  }
  participant.counts_from_first = std::ranges::any_of(
      process.preparation.imports, [](const TimedSpan& import) { return import.name == "torch"; });
  for (const Group& group : process.communication.groups) {
    participant.groups.push_back({group.name, group.generation, group.backend,
                                  rank_list(group.ranks),
                                  static_cast<std::uint32_t>(group.ranks.size())});
  }
  participant.calls.reserve(collectives.size());
  for (const Collective& collective : collectives) {
    participant.calls.push_back(call_of(collective, participant));
  }
  return participant;
}

std::vector<Participant> participants_of(const Part& part) {
  std::vector<Participant> all;
  all.reserve(part.processes.size());
  for (const Process& process : part.processes) {
    all.push_back(participant_of(process, static_cast<std::uint32_t>(all.size())));
  }
  return all;
}

}  // namespace tracewick::trace::ranks
