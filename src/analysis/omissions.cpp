#include "analysis/omissions.hpp"

#include <algorithm>

#include "trace/held_time.hpp"

namespace tracewick::analysis {

namespace {

/// The streams that have slices in categories unknown to us, and no kernels.
std::vector<const trace::Track*> foreign_streams(const trace::Part& part,
                                                 const trace::Process& process) {
  std::vector<const trace::Track*> found;
  bool is_possible = false;
  for (trace::NameId id = 0; id < part.names.size(); ++id) {
    is_possible = is_possible || part.names.category(id) == trace::Category::kOther;
  }
  for (const trace::Track& track : process.tracks) {
    if (!is_possible || track.kind != trace::TrackKind::kStream) continue;
    bool has_foreign = false;
    bool has_known = false;
    part.for_each_slice(track, [&](const trace::Slice& slice) {
      const trace::Category category = part.names.category(slice.name);
      has_foreign = has_foreign || category == trace::Category::kOther;
      has_known = has_known || category == trace::Category::kKernel;
    });
    if (has_foreign && !has_known) found.push_back(&track);
  }
  return found;
}

}  // namespace

void Omissions::add(const Input& input) {
  const trace::Process& process = input.process;
  for (const bool paused : {true, false}) {
    GapRow row{.owner = input.owner(),
               .kind = paused ? "paused" : "operators",
               .recording_ns = process.time.length()};
    for (const trace::Gap& gap : process.omissions.gaps) {
      if (gap.paused != paused) continue;
      ++row.count;
      row.total_ns += gap.time.length();
    }
    if (input.part.losses.count("milestones_overwritten") != 0) {
      const auto [count, time] =
          paused ? process.history.pauses : process.history.without_operators;
      row.count = std::max(row.count, count);
      row.total_ns = std::max(row.total_ns, std::min(time, row.recording_ns));
    }
    if (row.count != 0) gaps.push_back(row);
  }
  for (const auto& foreign : {input.host.foreign_threads, foreign_streams(input.part, process)}) {
    for (const trace::Track* track : foreign)
      tracks.push_back({input.owner(), process.name, track->tid, track->name});
  }

  const trace::Track* const loop = process.loop_thread();
  if (loop == nullptr || process.omissions.snapshots.empty()) return;
  const std::vector<Interval> kept = trace::kept_stretches(process, *loop);
  for (const auto& [time, reason] : process.omissions.snapshots) {
    SnapshotRow& row =
        snapshots.emplace_back(SnapshotRow{.owner = input.owner(),
                                           .reason = reason,
                                           .start_ns = std::max(time.start, process.time.start),
                                           .duration_ns = time.shared_with(process.time)});
    for (const Interval stretch : kept) row.held_ns += stretch.shared_with(time);
  }
}

void Omissions::finish(Tables& tables) {
  tables.emplace_back("gaps", std::move(gaps));
  tables.emplace_back("snapshots", std::move(snapshots));
  tables.emplace_back("unanalysed_tracks", std::move(tracks));
}

}  // namespace tracewick::analysis
