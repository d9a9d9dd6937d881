#include "analysis/gpu/step_windows.hpp"

#include <utility>

namespace tracewick::analysis::gpu {

StepWindows::StepWindows(const trace::Process& process, const DeviceWork& work) {
  Nanos first_issue = trace::kAllTime.end;
  const Work* last_work = &work.streams.front().work.front();
  for (const Stream& stream : work.streams) {
    first_issue = std::min(first_issue, stream.work.front().issued);
    const Work* const last = stream.last_issued_before(trace::kAllTime.end);
    if (last != nullptr && last->time.end >= last_work->time.end) last_work = last;
  }
  const Interval active{first_issue, last_work->time.end};

  for (const trace::Step& step : process.steps.list) {
    if (step.host.end <= active.start || !work.holds(step.host)) continue;
    if (step.time.start >= active.end) break;
    list_.push_back({step.number, !step.is_steady(), step.host, step.time,
                     work.caught_up(step.host.end).second});
  }
  if (!list_.empty()) return;
  // The longest stretch without a gap.
  Interval rest{std::max(active.start, process.time.start), active.end};
  Interval longest{rest.start, rest.start};
  for (const Interval gap : work.unseen) {
    const Interval before{rest.start, std::min(gap.start, rest.end)};
    if (before.length() > longest.length()) longest = before;
    rest.start = std::max(rest.start, gap.end);
  }
  const bool is_last = rest.start <= rest.end && rest.length() >= longest.length();
  list_.push_back({std::nullopt, false, trace::kAllTime, is_last ? rest : longest,
                   is_last ? last_work : work.caught_up(longest.end).second});
}

bool StepWindows::is_steady_at(Nanos time) const {
  const auto window = std::ranges::upper_bound(
      list_, time, {}, [](const StepWindow& step) { return step.time.end; });
  return window != list_.end() && window->time.contains(time) && !window->warm_up;
}

std::optional<std::size_t> StepWindows::issuing(const Work& work) const {
  const auto window = std::ranges::upper_bound(
      list_, work.issued, {}, [](const StepWindow& step) { return step.host.end; });
  if (window == list_.end() || !window->host.contains(work.issued)) return std::nullopt;
  return window - list_.begin();
}

}  // namespace tracewick::analysis::gpu
