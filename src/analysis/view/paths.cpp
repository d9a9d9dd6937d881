#include "analysis/view/paths.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/gpu/critical_path.hpp"

namespace tracewick::analysis::view {

std::vector<PathPiece> critical_path_of(const trace::Part& part, trace::Process& process) {
  const std::unique_ptr<trace::gpu::Activity> activity = trace::gpu::read_activity(part, process);
  std::vector<PathPiece> pieces;
  if (!activity) return pieces;
  std::vector<std::uint32_t> tracks;
  for (const trace::gpu::Stream& stream : activity->work.streams) {
    const auto track = std::ranges::find_if(process.tracks, [&](const trace::Track& one) {
      return one.kind == trace::TrackKind::kStream && one.device == stream.device &&
             one.tid == stream.id;
    });
    tracks.push_back(track - process.tracks.begin());
  }
  const gpu::StepWindows steps(process, activity->work);
  const gpu::Timeline timeline{part, process, activity->work, activity->launches, steps};
  gpu::HostQuestions unasked;
  const gpu::CriticalPath walk(
      timeline, unasked, [&](trace::Interval time, const gpu::Work* work, gpu::ThreadIndex thread) {
        const std::uint32_t track = work != nullptr ? tracks[work->stream] : thread;
        const bool goes_on = !pieces.empty() && pieces.back().track == track &&
                             pieces.back().time.start - time.end < gpu::kLongestLatency;
        if (goes_on) pieces.back().time.start = time.start;
        if (!goes_on) pieces.push_back({time, track});
      });
  std::ranges::reverse(pieces);
  return pieces;
}

}  // namespace tracewick::analysis::view
