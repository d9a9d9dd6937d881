#include "analysis/diff/run_costs.hpp"

#include <algorithm>
#include <utility>

#include "analysis/median.hpp"
#include "trace/coverage.hpp"
#include "trace/each_process.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis {
namespace {

using Steps = std::span<const trace::Step>;

/// Drops what differs from run to run: the address in `<built-in method mm of type object at
/// 0x7f3a>`, and the number in `ProfilerStep#12`.
trace::Name lasting(trace::Name name) {
  std::string& text = name.text;
  constexpr std::string_view kAddress = " at 0x";
  for (auto at = text.find(kAddress); at != std::string::npos; at = text.find(kAddress, at)) {
    text.erase(at, text.find_first_not_of("0123456789abcdef", at + kAddress.size()) - at);
  }
  if (trace::profiler_step_number(text)) text.erase(text.find('#'));
  return name;
}

std::vector<double> durations_of(Steps steps) {
  std::vector<double> durations;
  for (const trace::Step& step : steps)
    durations.push_back(static_cast<double>(step.time.length()));
  return durations;
}

void add_loop(const trace::Process& process, Steps steps, RunCosts& run) {
  std::vector<double> samples;
  for (const Steps batch : batches_of(steps)) samples.push_back(median_of(durations_of(batch)));
  ++run.loops;
  run.most_steps = std::max(run.most_steps, steps.size());
  run.step_samples = std::min(run.step_samples, samples.size());
  run.step += {.time = median_of(durations_of(steps)), .typical = typical_of(samples)};
  run.steps_of_ranks.try_emplace(process.rank, steps.begin(), steps.end());
}

/// `known` supplies the steps of a process that has none.
void add_names(const trace::Part& part, const trace::Process& process, const RunCosts& known,
               RunCosts& into) {
  const std::vector<trace::Step> steady = process.steps.steady();
  Steps steps = steady;
  const bool is_loop = !steps.empty();
  if (!is_loop && !known.steps_of_ranks.empty()) {
    const auto own = known.steps_of_ranks.find(process.rank);
    steps = (own == known.steps_of_ranks.end() ? known.steps_of_ranks.begin() : own)->second;
  }
  const ProcessCosts costs = costs_by_name(part, process, steps);
  if (is_loop && costs.batches != 0) {
    ++into.held_loops;
    into.name_samples = std::min(into.name_samples, costs.batches);
  }
  for (const NameCost& cost : costs.names) {
    Subject subject{lasting(part.names[cost.name]), cost.background};
    into.in_all[subject] += cost.in_all;
    if (cost.per_step.time == 0 && cost.per_step.calls == 0) continue;
    subject.background |= !is_loop && !is_device_work(subject.name.category);
    into.per_step[subject] += cost.per_step;
  }
}

void add_all_names(const trace::Part& whole, const RunCosts& run, RunCosts& into) {
  trace::for_each_process(whole, [&](const trace::Part& part, const trace::Process& process) {
    add_names(part, process, run, into);
  });
}

RunCosts summarize(const trace::Part& part) {
  RunCosts run;
  for (const trace::Process& process : part.processes) {
    run.longest_process = std::max(run.longest_process, process.time.length());
    run.compile =
        std::max(run.compile, trace::compile_coverage(process.preparation).within(trace::kAllTime));
    if (const std::vector<trace::Step> steps = process.steps.steady(); !steps.empty()) {
      add_loop(process, steps, run);
    }
  }
  add_all_names(part, run, run);
  run.part_has_loop = {run.loops != 0};
  run.losses = part.all_losses();
  return run;
}

void add_all(Costs& into, Costs& from) {
  into.merge(from);
  for (const auto& [subject, cost] : from) into[subject] += cost;
}

}  // namespace

void RunCosts::merge(RunCosts&& other) {
  RunCosts rest = std::move(other);
  longest_process = std::max(longest_process, rest.longest_process);
  compile = std::max(compile, rest.compile);
  add_all(in_all, rest.in_all);
  losses.merge(rest.losses);
  loops += rest.loops;
  most_steps = std::max(most_steps, rest.most_steps);
  step_samples = std::min(step_samples, rest.step_samples);
  step += rest.step;
  held_loops += rest.held_loops;
  name_samples = std::min(name_samples, rest.name_samples);
  add_all(per_step, rest.per_step);
  steps_of_ranks.merge(rest.steps_of_ranks);
  part_has_loop.insert(part_has_loop.end(), rest.part_has_loop.begin(), rest.part_has_loop.end());
}

RunCosts costs_of_run(const trace::Trace& trace, trace::Progress& progress) {
  return trace::fold_parts(trace, progress, summarize);
}

void add_helpers(const trace::Trace& trace, RunCosts& run, trace::Progress& progress) {
  trace::Trace helpers;
  for (std::size_t at = 0; at < trace.size(); ++at) {
    if (!run.part_has_loop[at]) helpers.push_back(trace[at]);
  }
  trace::expect_fold(helpers, progress);
  RunCosts theirs = trace::fold_parts(helpers, progress, [&run](const trace::Part& part) {
    RunCosts costs;
    add_all_names(part, run, costs);
    return costs;
  });
  add_all(run.per_step, theirs.per_step);
}

}  // namespace tracewick::analysis
