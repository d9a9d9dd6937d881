#include "analysis/ranks/profile.hpp"

#include <algorithm>
#include <utility>

#include "analysis/ranks/lateness.hpp"
#include "trace/coverage.hpp"

namespace tracewick::analysis::ranks {
namespace {

using trace::Category;
using trace::Slice;

/// Other threads' calls count as deeper than any call on the loop's thread.
constexpr std::uint32_t kDepthOfOtherThreads = 1U << 16U;

class Tally {
 public:
  Tally(const trace::Names& names, const trace::Coverage& windows)
      : names_(names), windows_(windows), by_name_(names.size()) {}

  void add(const Slice& slice, std::uint32_t depth) {
    Entry& entry = by_name_[slice.name];
    if (slice.end <= entry.counted_until) return;
    const Nanos time = windows_.within({std::max(slice.start, entry.counted_until), slice.end});
    entry.counted_until = slice.end;
    entry.time += time;
    if (time <= entry.longest) return;
    entry.longest = time;
    entry.depth = depth;
  }

  void add_callee(trace::NameId caller, const Slice& slice) {
    by_name_[caller].in_callees += windows_.within(slice.interval());
  }

  void next_track() {
    for (Entry& entry : by_name_) entry.counted_until = trace::kAllTime.start;
  }

  [[nodiscard]] std::vector<NameTime> activities() const {
    std::vector<NameTime> all;
    for (trace::NameId id = 0; id < by_name_.size(); ++id) {
      const Entry& entry = by_name_[id];
      if (entry.time > 0) all.push_back({names_[id], entry.time, entry.depth, entry.in_callees});
    }
    return all;
  }

 private:
  struct Entry {
    Nanos time = 0;
    Nanos in_callees = 0;
    Nanos longest = 0;
    Nanos counted_until = trace::kAllTime.start;
    std::uint32_t depth = 0;
  };
  const trace::Names& names_;
  const trace::Coverage& windows_;
  std::vector<Entry> by_name_;
};

void add_thread(const trace::Part& part, const trace::Track& track, bool runs_loop, Tally& tally) {
  std::vector<std::pair<Nanos, trace::NameId>> ends;
  Nanos backward_until = trace::kAllTime.start;
  tally.next_track();
  part.for_each_slice(track, [&](const Slice& slice) {
    if (slice.has(trace::flag::kInstant | trace::flag::kInherited)) return;
    while (!ends.empty() && ends.back().first <= slice.start) ends.pop_back();
    if (!ends.empty()) tally.add_callee(ends.back().second, slice);
    ends.emplace_back(slice.end, slice.name);
    const auto depth = static_cast<std::uint32_t>(ends.size());
    const trace::Role role = part.names.role(slice.name);
    if (role == trace::Role::kStep) return;
    if (runs_loop) return tally.add(slice, depth);
    if (role == trace::Role::kBackward) {
      backward_until = std::max(backward_until, slice.end);
    }
    // A garbage collection on any thread holds the GIL.
    if (slice.start < backward_until ||
        part.names.category(slice.name) == Category::kGarbageCollection) {
      tally.add(slice, kDepthOfOtherThreads + depth);
    }
  });
}

void add_streams(const trace::Part& part, const trace::Process& process,
                 const trace::Coverage& windows, Profile& profile) {
  std::vector<bool> computes(part.names.size());
  for (trace::NameId id = 0; id < part.names.size(); ++id) {
    computes[id] = is_device_work(part.names.category(id)) &&
                   part.names.role(id) != trace::Role::kCommunication;
  }
  Tally tally(part.names, windows);
  std::vector<Interval> busy;
  for (const trace::Track& track : process.tracks) {
    if (track.kind != trace::TrackKind::kStream) continue;
    tally.next_track();
    part.for_each_slice(track, [&](const Slice& slice) {
      if (!computes[slice.name] || windows.within(slice.interval()) == 0) return;
      tally.add(slice, 0);
      busy.push_back(slice.interval());
    });
  }
  std::ranges::sort(busy, {}, &Interval::start);
  Uncounted uncounted;
  for (const Interval time : busy) {
    profile.device_busy += windows.within({time.end - uncounted.part_of(time), time.end});
  }
  profile.device = tally.activities();
}

}  // namespace

Profile answer(const trace::Part& part, const Question& question) {
  Profile profile;
  if (question.position >= part.processes.size()) return profile;
  profile.is_known = true;
  const trace::Process& process = part.processes[question.position];
  trace::Coverage windows;
  for (const Interval window : question.windows) windows.add(window);

  Tally tally(part.names, windows);
  const trace::Track* const loop = process.loop_thread();
  for (const trace::Track& track : process.tracks) {
    if (track.kind == trace::TrackKind::kThread) add_thread(part, track, &track == loop, tally);
  }
  profile.host = tally.activities();
  add_streams(part, process, windows, profile);

  for (const trace::Compilation& one : process.preparation.compilations) {
    Uncounted uncounted;
    Nanos time = 0;
    for (const trace::TimedSpan& stage : one.stages) {
      time += windows.within({stage.time.end - uncounted.part_of(stage.time), stage.time.end});
    }
    if (time == 0) continue;
    profile.compilations.push_back(
        {{Category::kCompile, one.function, one.file, one.line}, one.recompile_reason, time});
  }
  return profile;
}

}  // namespace tracewick::analysis::ranks
