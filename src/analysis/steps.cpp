#include "analysis/steps.hpp"

#include <algorithm>

namespace tracewick::analysis {
namespace {

/// The split of the whole run. If events were lost, it comes from the recorder's sums, if there are
/// any. Otherwise it covers the events that the trace holds.
trace::SplitTimes whole_split(const Input& input) {
  const trace::Process& process = input.process;
  const trace::SplitTimes& stored = process.history.split;
  if (process.has_lost_events() && stored.time != 0)
    return stored.scaled_to(std::min(stored.time, process.time.length()));
  return split_of(input.host.whole, input.host.held.within(process.time));
}

}  // namespace

void StepTimes::add(const Input& input) {
  const HostSweep& host = input.host;
  if (const trace::SplitTimes split = whole_split(input); split.time != 0 && host.runs_python)
    splits.push_back({input.owner(), split.time, parts_of(split)});
  if (input.history.rows.empty() || input.history.rows.front().steps == 0) return;
  const Loop loop(input);
  loops.push_back(loop.row());
  if (input.is_brief) return;

  const std::vector<trace::Step>& list = input.process.steps.list;
  const std::size_t first = steps.size();
  for (std::size_t at = 0; at < list.size(); ++at) {
    const trace::Step& step = list[at];
    // A step's events may be overwritten or never recorded. Its split is then unknown, not zero.
    const bool is_known = has_split(input.process.steps, at, host);
    steps.push_back(
        {.owner = input.owner(),
         .step = step.number,
         .warm_up = !step.is_steady(),
         .kind = step.kind,
         .events = step.events,
         .start_ns = step.time.start,
         .duration_ns = step.time.length(),
         .parts = is_known ? parts_of(split_of_step(input.process.steps, at, host)) : TimeParts{}});
    if (!host.idle.empty() && host.idle[at] != 0)
      idle.push_back({input.owner(), step.number, host.idle[at]});
  }
  for (const std::size_t at : loop.slow_positions()) steps[first + at].slow = true;
}

void StepTimes::finish(Tables& tables) {
  tables.emplace_back("steps", std::move(steps));
  tables.emplace_back("loops", std::move(loops));
  tables.emplace_back("time_split", std::move(splits));
  tables.emplace_back("idle_steps", std::move(idle));
}

}  // namespace tracewick::analysis
