#include "analysis/compile/start_up.hpp"

#include <algorithm>

#include "trace/coverage.hpp"

namespace tracewick::analysis::compile {
namespace {

/// Other profilers' traces and compiler logs begin somewhere in the middle of a process.
bool holds_beginning(const trace::Process& process, const std::vector<trace::Step>& steps) {
  const trace::Preparation& preparation = process.preparation;
  if (steps.empty()) return !preparation.imports.empty();
  // Where steps were overwritten, nothing says which was the first steady one.
  const bool from_first = steps.front().number == 0;
  return from_first && !(preparation.imports.empty() && preparation.compilations.empty());
}

/// A compiled model gives no sign that the loop has begun, so step 0 starts with the process. The
/// step's first compilation is a better guess at the loop's start.
trace::Interval loop_part_of(const trace::Step& step, const trace::Process& process) {
  if (step.time.start > process.time.start) return step.time;
  for (const trace::Compilation& compilation : process.preparation.compilations) {
    if (compilation.stages.empty()) continue;
    const trace::Nanos start = compilation.stages.front().time.start;
    if (step.time.contains(start)) return {start, step.time.end};
  }
  return step.time;
}

/// Rebuilds overwritten steps from the history, up to the first steady one.
std::vector<trace::Step> first_stored_steps(const trace::History& history) {
  std::vector<trace::Step> steps;
  if (!history.steps_were_overwritten) return steps;
  for (const trace::Stretch& row : history.stretches) {
    steps.emplace_back(row.first_step, row.time,
                       row.steady_steps == 0 ? trace::StepKind::kWarmUp : trace::StepKind::kSteady);
    if (steps.back().is_steady()) break;
  }
  return steps;
}

}  // namespace

std::optional<StartUpRow> start_up_of(const trace::Process& process) {
  const std::vector<trace::Step> stored = first_stored_steps(process.history);
  const std::vector<trace::Step>& steps = stored.empty() ? process.steps.list : stored;
  if (!holds_beginning(process, steps)) return std::nullopt;
  trace::Coverage covered = trace::compile_coverage(process.preparation);
  const auto steady = std::ranges::find_if(steps, &trace::Step::is_steady);
  if (steady == steps.end() && covered.empty()) return std::nullopt;

  StartUpRow result{trace::owner_of(process)};
  if (steady != steps.end()) result.first_steady_step = steady->number;
  const trace::Interval time{process.time.start,
                             steady != steps.end() ? steady->time.start : covered.end()};
  result.duration_ns = std::max<trace::Nanos>(0, time.length());
  result.compile_ns = covered.within(time);
  for (const trace::TimedSpan& import : process.preparation.imports) covered.add(import.time);
  result.import_ns = covered.within(time) - result.compile_ns;
  for (auto step = steps.begin(); step != steady; ++step) covered.add(loop_part_of(*step, process));
  result.warm_up_ns = covered.within(time) - result.compile_ns - result.import_ns;
  result.other_ns = result.duration_ns - covered.within(time);
  return result;
}

}  // namespace tracewick::analysis::compile
