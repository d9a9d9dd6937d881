#include "analysis/compile/summary.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/compile/account.hpp"
#include "analysis/compile/start_up.hpp"
#include "trace/coverage.hpp"

namespace tracewick::analysis::compile {
namespace {

using trace::Compilation;
using trace::TimedSpan;

/// The first step that any stage ran in.
std::optional<std::int64_t> stalled_step(const Compilation& compilation,
                                         const trace::Steps& steps) {
  for (const TimedSpan& stage : compilation.stages) {
    const auto step = std::ranges::upper_bound(steps.list, stage.time.start, {},
                                               [](const trace::Step& one) { return one.host.end; });
    if (step != steps.list.end() && step->host.start < stage.time.end) return step->number;
  }
  return std::nullopt;
}

std::optional<std::string> innermost_open_stage(const Compilation& compilation) {
  std::optional<std::string> name;
  for (const TimedSpan& stage : compilation.stages) {
    if (stage.open) name = stage.name;
  }
  return name;
}

}  // namespace

void Summary::add(const Input& input) {
  add_compilations(input.process);
  add_phases(input.process);
  for (const TimedSpan& import : input.process.preparation.imports) {
    imports.push_back({.owner = input.owner(),
                       .name = import.name,
                       .start_ns = import.time.start,
                       .duration_ns = import.time.length()});
  }
  if (const std::optional<StartUpRow> start = start_up_of(input.process))
    start_up.push_back(*start);
}

void Summary::add_compilations(const trace::Process& process) {
  const std::vector<Compilation>& all = process.preparation.compilations;
  if (all.empty()) return;
  const std::vector<SelfTimes> times = self_times(all);
  const Owner owner = trace::owner_of(process);
  Nanos total = 0;
  for (std::size_t at = 0; at < all.size(); ++at) {
    const Compilation& one = all[at];
    const std::optional<std::string> open_stage = innermost_open_stage(one);
    std::optional<Moment> start;
    if (!one.stages.empty()) start = one.stages.front().time.start;
    compilations.push_back({.owner = owner,
                            .id = text_or_null(one.id),
                            .function = one.function,
                            .label = trace::graph_label(one.function),
                            .file = one.file,
                            .line = one.line,
                            .shape = one.shape,
                            .symbolic = one.symbolic,
                            .start_ns = start,
                            .step = stalled_step(one, process.steps),
                            .cache = one.cache,
                            .saved_ns = one.saved,
                            .recompile_reason = one.recompile_reason,
                            .failure = one.failure,
                            .hit_recompile_limit = one.hit_recompile_limit,
                            .open = open_stage.has_value(),
                            .open_stage = open_stage,
                            .total_ns = times[at].total,
                            .phases = times[at].by_phase});
    total += times[at].total;
    for (const trace::GraphBreak& broken : one.breaks) {
      breaks.push_back({.owner = owner,
                        .id = text_or_null(one.id),
                        .function = one.function,
                        .label = trace::graph_label(one.function),
                        .file = broken.file,
                        .line = broken.line,
                        .reason = broken.reason});
    }
  }
  totals.push_back({owner, all.size(), total});
}

void Summary::add_phases(const trace::Process& process) {
  std::vector<TimedSpan> spans = process.preparation.phases;
  std::ranges::stable_sort(spans, trace::encloses_or_precedes, &TimedSpan::time);
  const trace::Coverage compiling = trace::compile_coverage(process.preparation);
  std::map<std::int64_t, std::vector<trace::Nanos>> ends_by_thread;
  for (const TimedSpan& phase : spans) {
    std::vector<trace::Nanos>& ends = ends_by_thread[phase.tid];
    while (!ends.empty() && ends.back() <= phase.time.start) ends.pop_back();
    phases.push_back({.owner = trace::owner_of(process),
                      .name = phase.name,
                      .depth = ends.size(),
                      .open = phase.open,
                      .start_ns = phase.time.start,
                      .duration_ns = phase.time.length(),
                      .compile_ns = compiling.within(phase.time)});
    ends.push_back(phase.time.end);
  }
}

void Summary::finish(Tables& tables) {
  tables.emplace_back("compilations", std::move(compilations));
  tables.emplace_back("compile_totals", std::move(totals));
  tables.emplace_back("graph_breaks", std::move(breaks));
  tables.emplace_back("start_up", std::move(start_up));
  tables.emplace_back("phases", std::move(phases));
  tables.emplace_back("imports", std::move(imports));
}

}  // namespace tracewick::analysis::compile
