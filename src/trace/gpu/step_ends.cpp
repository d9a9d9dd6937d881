#include "trace/gpu/step_ends.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "trace/median.hpp"

namespace tracewick::trace::gpu {
namespace {

/// A kernel that asserts takes the queue with it: the rest of its step, and the steps that the host
/// has issued meanwhile.
void remove_steps_that_never_ran(std::vector<Step>& steps) {
  const auto kept = std::ranges::find_if(std::views::reverse(steps), [](const Step& step) {
                      return step.time.length() != 0 || step.host.length() == 0;
                    }).base();
  if (kept != steps.end() && kept - steps.begin() > 1) steps.erase(std::prev(kept), steps.end());
}

/// On the host, a step is short while the queue fills, and long when it waits for the queue. So
/// each of those without records is taken to end one typical step after the one before, but neither
/// before the host has left it, nor by more than the host's greatest lead after that.
void estimate_ends(std::span<Step> gone, std::span<const Step> held, Nanos lead) {
  std::vector<Nanos> lengths;
  for (const Step& step : held) lengths.push_back(step.time.length());
  const Nanos typical = median_of(std::move(lengths));
  Nanos end = kAllTime.start;
  for (Step& step : gone) {
    const Nanos start = std::max(end, step.host.start);
    const Nanos latest = std::min(step.host.end + lead, held.front().time.start);
    end = std::max(step.host.end, std::min(start + typical, latest));
    step.time = {start, end};
  }
}

}  // namespace

void extend_steps(Steps& steps, const DeviceWork& work) {
  Nanos held_from = kAllTime.start;
  if (work.complete_from != kAllTime.start) {
    const auto first_issue = [](const Stream& stream) { return stream.work.front().issued; };
    held_from = std::ranges::min(work.streams | std::views::transform(first_issue));
  }
  std::size_t gone = 0;
  Nanos lead = 0;
  for (Step& step : steps.list) {
    if (step.host.start < held_from) {
      ++gone;
      continue;
    }
    step.time = {work.caught_up(step.host.start).first, work.caught_up(step.host.end).first};
    lead = std::max(lead, step.time.end - step.host.end);
  }
  if (!steps.are_ranges()) remove_steps_that_never_ran(steps.list);
  if (gone == 0 || gone >= steps.list.size()) return;
  const std::span all(steps.list);
  estimate_ends(all.first(gone), all.subspan(gone), lead);
}

}  // namespace tracewick::trace::gpu
