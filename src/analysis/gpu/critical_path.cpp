#include "analysis/gpu/critical_path.hpp"

#include <algorithm>

#include "analysis/gpu/explanation.hpp"
#include "trace/merge_runs.hpp"

namespace tracewick::analysis::gpu {
namespace {

constexpr std::size_t column_of(PathPart part) { return static_cast<std::size_t>(part); }

struct PathNameRow {
  std::string part;
  Text name;
  Text label;
  Nanos total_ns = 0;
  TRACEWICK_FIELDS(part, name, label, total_ns)
};

PathPart part_of(HostActivity activity) {
  using enum PathPart;
  constexpr std::array kByActivity{kPython, kOperator, kOperator, kData, kGc, kPython};
  return kByActivity[static_cast<std::size_t>(activity)];
}

}  // namespace

CriticalPath::CriticalPath(const Timeline& timeline, HostQuestions& questions, Follower follower)
    : timeline_(timeline),
      follower_(std::move(follower)),
      dependencies_(timeline),
      by_step_(timeline.steps.list().size()),
      work_by_name_(timeline.part.names.size()) {
  find_spins();
  for (step_ = by_step_.size(); step_-- > 0;) {
    const StepWindow& window = timeline.steps.list()[step_];
    left_ = window.time;
    Place place{window.last, timeline.launches.loop};
    while (left_.length() > 0) {
      place = place.work != nullptr ? cross_work(*place.work) : cross_host(place.thread);
    }
  }
  for (auto& [thread, times] : host_times_) std::ranges::reverse(times);
  questions.ask(std::move(host_times_), [this](const Site& site, Interval piece, Interval) {
    const PathPart part = part_of(site.activity);
    timeline_.steps.spread(piece,
                           [&](std::size_t at, Nanos shared) { by_step_[at][part] += shared; });
    others_[{part, site.name == kNone ? site.caller : site.name}] += piece.length();
  });
}

/// A host that polls makes no waiting call. It launches nothing for a while, and goes on just when
/// earlier work ends. Even if that is chance, the work covers nearly all of the gap.
void CriticalPath::find_spins() {
  constexpr Nanos kShortestSpin = 200'000;
  constexpr Nanos kLongestReaction = 200'000;
  constexpr Nanos kSpinPerReaction = 10;
  const Launches& launches = timeline_.launches;
  std::vector<std::tuple<ThreadIndex, Nanos, Nanos>> calls;
  calls.reserve(launches.list.size() + launches.host_waits.size());
  for (const Launch& launch : launches.list)
    calls.emplace_back(launch.thread, launch.time.start, launch.time.end);
  for (const WaitCall& wait : launches.host_waits)
    calls.emplace_back(wait.thread, wait.time.start, wait.time.end);
  for (const StepWindow& step : timeline_.steps.list()) {
    if (step.number && step.last == nullptr)
      calls.emplace_back(launches.loop, step.host.end, step.host.end);
  }
  // The loop's calls and autograd's are interleaved, but each thread's are in order.
  std::ranges::stable_partition(
      calls, [&](const auto& call) { return std::get<0>(call) == launches.loop; });
  trace::merge_runs(calls);
  waits_.host_waits = launches.host_waits;
  for (std::size_t at = 1; at < calls.size(); ++at) {
    const auto [thread, ignored, from] = calls[at - 1];
    const auto [next_thread, until, unused] = calls[at];
    if (thread != next_thread || until - from < kShortestSpin) continue;
    const Work* const work = dependencies_.last_to_end(from, until, kNone);
    if (work == nullptr) continue;
    const Nanos reaction = until - work->time.end;
    if (reaction > kLongestReaction || kSpinPerReaction * reaction > work->time.end - from)
      continue;
    waits_.host_waits.push_back({{from, work->time.end}, 0, thread, work});
  }
  std::ranges::stable_sort(waits_.host_waits, {}, [](const WaitCall& wait) {
    return std::pair(wait.thread, wait.time.start);
  });
}

CriticalPath::Place CriticalPath::cross_work(const Work& item) {
  const Work* previous = timeline_.work.streams[item.stream].before(item);
  // As everywhere, an overlap belongs to the earlier work.
  const Nanos began = std::max(item.time.start, previous ? previous->time.end : item.time.start);
  const Interval passed = go_back(began);
  const Nanos ran = passed.length();
  if (follower_ && ran > 0) follower_(passed, &item, kNone);
  by_step_[step_][item.kind] += ran;
  work_by_name_[item.name] += ran;

  const Work* const awaited = dependencies_.awaited_by(item);
  if (awaited != nullptr && awaited->time.start < item.time.start &&
      (previous == nullptr || awaited->time.end > previous->time.end)) {
    previous = awaited;
  }
  const Nanos ready = previous == nullptr ? trace::kAllTime.start : previous->time.end;
  const Launch* const launch = timeline_.launches.of(item);
  if (launch == nullptr) {
    count(item.issued <= ready ? PathPart::kQueued : PathPart::kUnknown, go_back(ready).length());
    return {previous};
  }
  // A blocking copy, or a graph, is handed over long before its call returns.
  const bool early =
      item.kind == WorkKind::kCopy || (previous != nullptr && previous->launch == item.launch);
  if (std::min(early ? launch->time.start : launch->time.end, item.time.start) > ready) {
    const bool unseen = item.time.start - launch->time.end > kLongestLatency;
    count(unseen ? PathPart::kUnknown : PathPart::kLaunch, go_back(launch->time.end).length());
    return {nullptr, launch->thread};
  }
  count(PathPart::kQueued, go_back(ready).length());
  return {previous};
}

CriticalPath::Place CriticalPath::cross_host(ThreadIndex thread) {
  if (thread == kNone) {
    count(PathPart::kUnknown, go_back(left_.start).length());
    return {};
  }
  const auto run_back_to = [&](Nanos time) {
    const Interval ran = go_back(time);
    if (ran.length() == 0) return;
    host_times_[thread].push_back(ran);
    if (follower_) follower_(ran, nullptr, thread);
  };
  for (const WaitCall* wait = waits_.last_wait(thread, left_.end);
       wait != nullptr && wait->time.end > left_.start;
       wait = waits_.last_wait(thread, wait->time.start)) {
    const Work* const awaited = dependencies_.awaited_by(*wait);
    // Work that did not begin earlier could lead the walk round in a circle.
    if (awaited == nullptr || awaited->time.start >= left_.end) continue;
    run_back_to(wait->time.end);
    count(PathPart::kSync, go_back(awaited->time.end).length());
    return {awaited};
  }
  run_back_to(left_.start);
  return {};
}

Interval CriticalPath::go_back(Nanos time) {
  const Interval passed{std::clamp(time, left_.start, left_.end), left_.end};
  left_.end = passed.start;
  return passed;
}

void CriticalPath::count(PathPart part, Nanos length) {
  if (length == 0) return;
  by_step_[step_][part] += length;
  others_[{part, kNone}] += length;
}

std::map<std::pair<PathPart, trace::NameId>, Nanos> CriticalPath::by_name() const {
  std::map<std::pair<PathPart, trace::NameId>, Nanos> all = others_;
  const trace::Names& names = timeline_.part.names;
  for (trace::NameId id = 0; id < names.size(); ++id) {
    if (work_by_name_[id] == 0) continue;
    all[{static_cast<PathPart>(kind_of_work(names, id)), id}] = work_by_name_[id];
  }
  return all;
}

void CriticalPaths::add(const Input& input) {
  if (input.gpu == nullptr) return;
  const CriticalPath& path = *input.gpu->path;
  // Without Python in the trace, nothing tells what the host did between its calls.
  const PathPart between_calls = input.host.runs_python ? PathPart::kPython : PathPart::kUnknown;
  for (std::size_t at = 0; at < path.by_step().size(); ++at) {
    const StepWindow& window = input.gpu->steps.list()[at];
    CriticalPath::Parts parts = path.by_step()[at];
    parts[between_calls] += std::exchange(parts[PathPart::kPython], 0);
    steps.push_back({.owner = input.owner(),
                     .step = window.number,
                     .warm_up = window.warm_up,
                     .start_ns = window.time.start,
                     .duration_ns = window.time.length(),
                     .parts = parts});
  }
  for (const auto& [key, time] : path.by_name()) {
    by_name[{key.first == PathPart::kPython ? between_calls : key.first,
             name_or_empty(input.part.names, key.second)}] += time;
  }
}

void CriticalPaths::finish(Tables& tables) {
  std::vector<PathNameRow> names;
  names.reserve(by_name.size());
  for (const auto& [key, time] : by_name) {
    names.push_back({.part = std::string(kPathParts[column_of(key.first)]),
                     .name = text_or_null(located(key.second, trace::kWholePath)),
                     .label = text_or_null(brief(key.second)),
                     .total_ns = time});
  }
  tables.emplace_back("critical_path", std::move(steps));
  tables.emplace_back("critical_path_names", ranked(std::move(names), &PathNameRow::total_ns));
}

}  // namespace tracewick::analysis::gpu
