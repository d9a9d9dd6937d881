#include "analysis/gpu/critical_path.hpp"

#include <algorithm>

namespace tracewick::analysis::gpu {
namespace {

constexpr std::size_t column_of(PathPart part) { return static_cast<std::size_t>(part); }

PathPart part_of(HostActivity activity) {
  return static_cast<PathPart>(column_of(PathPart::kPython) + static_cast<std::size_t>(activity));
}

}  // namespace

CriticalPath::CriticalPath(const Timeline& timeline, HostQuestions& questions)
    : timeline_(timeline),
      dependencies_(timeline),
      by_step_(timeline.steps.list().size()),
      work_by_name_(timeline.part.names.size()) {
  for (step_ = by_step_.size(); step_-- > 0;) {
    const StepWindow& window = timeline.steps.list()[step_];
    left_ = window.time;
    Place place{window.last, timeline.launches.loop};
    while (left_.length() > 0) {
      place = place.work != nullptr ? cross_work(*place.work) : cross_host(place.lane);
    }
  }
  for (auto& [lane, times] : host_times_) std::ranges::reverse(times);
  questions.ask(std::move(host_times_), [this](const Site& site, Interval piece, Interval) {
    const PathPart part = part_of(site.activity);
    timeline_.steps.spread(
        piece, [&](std::size_t at, Nanos shared) { by_step_[at][column_of(part)] += shared; });
    others_[{part, site.name == kNone ? site.caller : site.name}] += piece.length();
  });
}

CriticalPath::Place CriticalPath::cross_work(const Work& item) {
  const Work* previous = timeline_.work.streams[item.stream].before(item);
  // As everywhere, an overlap belongs to the earlier work.
  const Nanos began = std::max(item.time.start, previous ? previous->time.end : item.time.start);
  const Nanos ran = go_back(began).length();
  by_step_[step_][static_cast<std::size_t>(item.kind)] += ran;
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
    return {nullptr, launch->lane};
  }
  count(PathPart::kQueued, go_back(ready).length());
  return {previous};
}

CriticalPath::Place CriticalPath::cross_host(Lane lane) {
  if (lane == kNone) {
    count(PathPart::kUnknown, go_back(left_.start).length());
    return {};
  }
  const auto run_back_to = [&](Nanos time) {
    if (const Interval ran = go_back(time); ran.length() > 0) host_times_[lane].push_back(ran);
  };
  const Launches& launches = timeline_.launches;
  for (const WaitCall* wait = launches.last_wait(lane, left_.end);
       wait != nullptr && wait->time.end > left_.start;
       wait = launches.last_wait(lane, wait->time.start)) {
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
  by_step_[step_][column_of(part)] += length;
  others_[{part, kNone}] += length;
}

std::map<std::pair<PathPart, trace::NameId>, Nanos> CriticalPath::by_name() const {
  std::map<std::pair<PathPart, trace::NameId>, Nanos> all = others_;
  const trace::Names& names = timeline_.part.names;
  for (trace::NameId id = 0; id < names.size(); ++id) {
    if (work_by_name_[id] == 0) continue;
    all[{static_cast<PathPart>(kind_of_work(names[id])), id}] = work_by_name_[id];
  }
  return all;
}

CriticalPaths::CriticalPaths() {
  for (const std::string_view part : kPathParts)
    steps_.columns.push_back(std::string(part) + "_ns");
}

void CriticalPaths::add(const Timeline& timeline, const CriticalPath& path) {
  for (std::size_t at = 0; at < path.by_step().size(); ++at) {
    const StepWindow& window = timeline.steps.list()[at];
    std::apply(
        [&](auto... parts) {
          steps_.add(timeline.process.pid, timeline.process.rank, window.number, window.warm_up,
                     window.time.start, window.time.length(), parts...);
        },
        path.by_step()[at]);
  }
  for (const auto& [key, time] : path.by_name()) {
    by_name_[{key.first, describe(timeline.part.names, key.second)}] += time;
  }
}

void CriticalPaths::merge(CriticalPaths&& other) {
  CriticalPaths rest = std::move(other);
  steps_.take_rows(rest.steps_);
  for (const auto& [key, time] : rest.by_name_) by_name_[key] += time;
}

void CriticalPaths::append_to(Tables& tables) const {
  Table names{"critical_path_names", {"part", "name", "total_ns"}};
  for (const auto& [key, time] : by_name_) {
    names.add(kPathParts[column_of(key.first)], text_or_null(key.second), time);
  }
  names.rank_by("total_ns");
  tables.push_back(steps_);
  tables.push_back(std::move(names));
}

}  // namespace tracewick::analysis::gpu
