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
                                               [](const trace::Step& one) { return one.time.end; });
    if (step != steps.list.end() && step->time.start < stage.time.end) return step->number;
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

Summary::Summary() {
  for (const std::string_view phase : kPhaseLabels) {
    compilations_.columns.push_back(std::string(phase) + "_ns");
  }
}

void Summary::add(const trace::Process& process) {
  add_compilations(process);
  add_phases(process);
  for (const TimedSpan& import : process.preparation.imports) {
    imports_.add(process.pid, process.rank, import.name, import.time.start, import.time.length());
  }
  if (const std::optional<StartUp> start = start_up_of(process)) {
    start_up_.add(process.pid, process.rank, start->first_steady_step, start->duration,
                  start->imports, start->compile, start->warm_up, start->other);
  }
}

void Summary::add_compilations(const trace::Process& process) {
  const std::vector<Compilation>& all = process.preparation.compilations;
  if (all.empty()) return;
  const std::vector<SelfTimes> times = self_times(all);
  trace::Nanos total = 0;
  for (std::size_t at = 0; at < all.size(); ++at) {
    const Compilation& one = all[at];
    const std::optional<std::string> open_stage = innermost_open_stage(one);
    std::optional<trace::Nanos> start;
    if (!one.stages.empty()) start = one.stages.front().time.start;
    std::apply(
        [&](auto... phase_times) {
          compilations_.add(process.pid, process.rank, text_or_null(one.id), one.function, one.file,
                            one.line, one.shape, one.symbolic, start,
                            stalled_step(one, process.steps), label_of(one.cache), one.saved,
                            one.recompile_reason, one.failure, one.hit_recompile_limit,
                            open_stage.has_value(), open_stage, times[at].total, phase_times...);
        },
        times[at].by_phase);
    total += times[at].total;
    for (const trace::GraphBreak& broken : one.breaks) {
      breaks_.add(process.pid, process.rank, text_or_null(one.id), one.function, broken.file,
                  broken.line, broken.reason);
    }
  }
  totals_.add(process.pid, process.rank, all.size(), total);
}

void Summary::add_phases(const trace::Process& process) {
  std::vector<TimedSpan> phases = process.preparation.phases;
  std::ranges::stable_sort(phases, trace::encloses_or_precedes, &TimedSpan::time);
  const trace::Coverage compiling = trace::compile_coverage(process.preparation);
  std::map<std::int64_t, std::vector<trace::Nanos>> ends_by_thread;
  for (const TimedSpan& phase : phases) {
    std::vector<trace::Nanos>& ends = ends_by_thread[phase.tid];
    while (!ends.empty() && ends.back() <= phase.time.start) ends.pop_back();
    phases_.add(process.pid, process.rank, phase.name, ends.size(), phase.open, phase.time.start,
                phase.time.length(), compiling.within(phase.time));
    ends.push_back(phase.time.end);
  }
}

void Summary::merge(Summary&& other) {
  Summary rest = std::move(other);
  compilations_.take_rows(rest.compilations_);
  totals_.take_rows(rest.totals_);
  breaks_.take_rows(rest.breaks_);
  start_up_.take_rows(rest.start_up_);
  phases_.take_rows(rest.phases_);
  imports_.take_rows(rest.imports_);
}

void Summary::append_to(Tables& tables) const {
  tables.insert(tables.end(), {compilations_, totals_, breaks_, start_up_, phases_, imports_});
}

}  // namespace tracewick::analysis::compile
