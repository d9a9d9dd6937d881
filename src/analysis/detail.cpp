#include "analysis/detail.hpp"

#include <algorithm>
#include <utility>

#include "analysis/host_sweep.hpp"

namespace tracewick::analysis {
namespace {

using trace::Interval;
using trace::Nanos;

std::vector<Interval> held_stretches(const trace::Process& process, const trace::Track& track) {
  std::vector<Interval> held = track.kept;
  held.push_back({track.complete_from, trace::kAllTime.end});
  for (Interval& stretch : held) {
    stretch.end = std::clamp(stretch.end, process.time.start, process.time.end);
    stretch.start = std::clamp(stretch.start, process.time.start, stretch.end);
  }
  return held;
}

}  // namespace

Detail::Detail(const trace::Process& process, const trace::Track& track) {
  auto gap = process.omissions.gaps.begin();
  const auto no_gap = process.omissions.gaps.end();
  for (Interval rest : held_stretches(process, track)) {
    for (; gap != no_gap && gap->time.start < rest.end; ++gap) {
      if (gap->time.start > rest.start) stretches_.push_back({rest.start, gap->time.start});
      rest.start = std::max(rest.start, gap->time.end);
      if (gap->time.end > rest.end) break;
    }
    if (rest.start < rest.end) stretches_.push_back(rest);
  }
}

Nanos Detail::search(Interval time) const {
  Nanos shared = 0;
  for (auto at = std::ranges::upper_bound(stretches_, time.start, {}, &Interval::end);
       at != stretches_.end() && at->start < time.end; ++at) {
    shared += at->shared_with(time);
  }
  return shared;
}

Shortfall shortfall_of(const trace::Part& part, const trace::Process& process) {
  const trace::Losses losses = part.all_losses();
  // An export holds the events of a recording, but not its totals.
  const bool lacks_totals =
      losses.count("ring_overwritten") != 0 && process.omissions.earlier.empty();
  const bool all = lacks_totals || losses.count("paused") != 0 || losses.count("no_space") != 0 ||
                   losses.count("totals_incomplete") != 0 || losses.count("damaged_chunks") != 0;
  const bool short_ones = all || losses.count("filtered_short") != 0;
  const bool lacks_mutings =
      losses.count("functions_muted") != 0 && process.omissions.muted.empty();
  return {.functions = short_ones || lacks_mutings || losses.count("filtered_deep") != 0,
          .operators = short_ones || losses.count("operators_sampled") != 0,
          .others = all};
}

void OmissionTables::add(const trace::Process& process) {
  for (const bool paused : {true, false}) {
    std::int64_t count = 0;
    Nanos total = 0;
    for (const trace::Gap& gap : process.omissions.gaps) {
      if (gap.paused != paused) continue;
      ++count;
      total += gap.time.length();
    }
    if (count == 0) continue;
    gaps_.add(process.pid, process.rank, paused ? "paused" : "operators", count, total,
              process.time.length());
  }
  const trace::Track* const loop = loop_thread(process);
  if (loop == nullptr || process.omissions.snapshots.empty()) return;
  const std::vector<Interval> held = held_stretches(process, *loop);
  for (const auto& [time, reason] : process.omissions.snapshots) {
    Nanos still_held = 0;
    for (const Interval stretch : held) still_held += stretch.shared_with(time);
    snapshots_.add(process.pid, process.rank, reason, std::max(time.start, process.time.start),
                   time.shared_with(process.time), still_held);
  }
}

void OmissionTables::merge(OmissionTables&& other) {
  OmissionTables rest = std::move(other);
  gaps_.take_rows(rest.gaps_);
  snapshots_.take_rows(rest.snapshots_);
}

void OmissionTables::append_to(Tables& tables) const {
  tables.push_back(gaps_);
  tables.push_back(snapshots_);
}

}  // namespace tracewick::analysis
