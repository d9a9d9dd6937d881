#include "analysis/steps.hpp"

#include <algorithm>

#include "trace/median.hpp"

namespace tracewick::analysis {

namespace {

TimeParts parts_of(const Shares& shares, Nanos duration) {
  const Nanos rest = duration - shares.data - shares.operators - shares.sync - shares.collectives -
                     shares.gc - shares.compile;
  // Autograd's threads can only explain time in which the loop's thread did nothing else.
  const Nanos compile = std::min(rest, shares.compile_elsewhere);
  const Nanos backward = std::min(rest - compile, shares.backward_elsewhere);
  return {.data_ns = shares.data,
          .operator_ns = shares.operators + backward,
          .sync_ns = shares.sync,
          .collective_ns = shares.collectives,
          .gc_ns = shares.gc,
          .compile_ns = shares.compile + compile,
          .python_ns = rest - compile - backward};
}

LoopRow loop_of(const Input& input) {
  const std::vector<trace::Step>& steps = input.process.steps.list;
  const bool any_steady = std::ranges::any_of(steps, &trace::Step::is_steady);
  LoopRow row{.owner = input.owner(), .steps = steps.size(), .slowest_ns = -1};
  std::vector<Nanos> times;
  Nanos in_loop = 0;
  Nanos count = 0;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const Nanos time = steps[at].time.length();
    if (steps[at].kind != trace::StepKind::kWarmUp) {
      in_loop += time;
      ++count;
    }
    if (any_steady && !steps[at].is_steady()) continue;
    times.push_back(time);
    const Nanos busy = time - (input.host.idle.empty() ? 0 : input.host.idle[at]);
    if (busy > row.slowest_ns)
      std::tie(row.slowest_ns, row.slowest_step) = std::pair(busy, steps[at].number);
  }
  row.median_ns = trace::median_of(std::move(times));
  if (count != 0) row.mean_ns = in_loop / count;
  return row;
}

}  // namespace

void StepTimes::add(const Input& input) {
  const HostSweep& host = input.host;
  const std::vector<trace::Step>& list = input.process.steps.list;
  const std::size_t first = steps.size();
  for (std::size_t at = 0; at < list.size(); ++at) {
    const trace::Step& step = list[at];
    // A step outlives its events, or may never have had them. Its split is then unknown, not zero.
    const bool is_known = step.events != trace::StepEvents::kGone && at < host.by_step.size();
    TimeParts parts = is_known ? parts_of(host.by_step[at], step.time.length()) : TimeParts{};
    if (is_known) {
      // Once the host has left its last step, that step only waits for its GPU work.
      const Nanos waiting = std::min(parts.python_ns.value_or(0),
                                     step.time.shared_with({list.back().host.end, step.time.end}));
      parts.sync_ns = parts.sync_ns.value_or(0) + waiting;
      parts.python_ns = parts.python_ns.value_or(0) - waiting;
    }
    steps.push_back({.owner = input.owner(),
                     .step = step.number,
                     .warm_up = !step.is_steady(),
                     .kind = step.kind,
                     .events = step.events,
                     .start_ns = step.time.start,
                     .duration_ns = step.time.length(),
                     .parts = parts});
    if (!host.idle.empty() && host.idle[at] != 0)
      idle.push_back({input.owner(), step.number, host.idle[at]});
  }
  for (const std::size_t at : host.slow.positions) steps[first + at].slow = true;
  if (!list.empty()) loops.push_back(loop_of(input));
  const Nanos held = host.held.within(input.process.time);
  if (held != 0 && host.runs_python)
    splits.push_back({input.owner(), held, parts_of(host.whole, held)});
}

void StepTimes::finish(Tables& tables) {
  tables.emplace_back("steps", std::move(steps));
  tables.emplace_back("loops", std::move(loops));
  tables.emplace_back("time_split", std::move(splits));
  tables.emplace_back("idle_steps", std::move(idle));
}

}  // namespace tracewick::analysis
