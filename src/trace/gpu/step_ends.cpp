#include "trace/gpu/step_ends.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "trace/median.hpp"

namespace tracewick::trace::gpu {
namespace {

/// After a device-side assert, no queued work runs: neither the rest of that step, nor the steps
/// that the host has issued meanwhile.
void remove_steps_that_never_ran(std::vector<Step>& steps) {
  const auto kept = std::ranges::find_if(std::views::reverse(steps), [](const Step& step) {
                      return step.time.length() != 0 || step.host.length() == 0;
                    }).base();
  if (kept != steps.end() && kept - steps.begin() > 1) steps.erase(std::prev(kept), steps.end());
}

/// Estimates the ends of the steps that have no GPU records. Their host times mislead: a step is
/// short while the queue fills, and long when it waits for the queue. So each is taken to end one
/// typical step after the previous one, but between the host's end and `lead` after that. `lead` is
/// the furthest that the host was seen to run ahead.
void estimate_ends(std::span<Step> steps, const std::vector<bool>& is_held, Nanos lead) {
  std::vector<Nanos> lengths;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    if (is_held[at]) lengths.push_back(steps[at].time.length());
  }
  if (lengths.empty() || lengths.size() == steps.size()) return;
  const Nanos typical = median_of(std::move(lengths));
  Nanos end = kAllTime.start;
  std::size_t next_held = 0;
  for (std::size_t at = 0; at < steps.size(); end = steps[at++].time.end) {
    while (next_held < at || (next_held < steps.size() && !is_held[next_held])) ++next_held;
    if (next_held == at) continue;
    const Interval host = steps[at].host;
    const Nanos start = std::max(end, host.start);
    Nanos latest = host.end + lead;
    if (next_held < steps.size()) latest = std::min(latest, steps[next_held].time.start);
    steps[at].time = {start, std::max({start, host.end, std::min(start + typical, latest)})};
  }
}

}  // namespace

void extend_steps(Steps& steps, const DeviceWork& work) {
  Nanos held_from = kAllTime.start;
  if (work.complete_from != kAllTime.start) {
    const auto first_issue = [](const Stream& stream) { return stream.work.front().issued; };
    held_from = std::ranges::min(work.streams | std::views::transform(first_issue));
  }
  std::vector<bool> is_held;
  Nanos lead = 0;
  for (Step& step : steps.list) {
    is_held.push_back(step.host.start >= held_from && work.holds(step.host));
    if (!is_held.back()) continue;
    step.time = {work.caught_up(step.host.start).first, work.caught_up(step.host.end).first};
    lead = std::max(lead, step.time.end - step.host.end);
  }
  if (!steps.are_ranges()) remove_steps_that_never_ran(steps.list);
  estimate_ends(steps.list, is_held, lead);
}

}  // namespace tracewick::trace::gpu
