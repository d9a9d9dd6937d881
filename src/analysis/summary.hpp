#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "analysis/call_times.hpp"
#include "analysis/causes/batches.hpp"
#include "analysis/causes/imbalance.hpp"
#include "analysis/causes/loop_costs.hpp"
#include "analysis/causes/loop_states.hpp"
#include "analysis/compile/summary.hpp"
#include "analysis/culprits.hpp"
#include "analysis/diff/step_costs.hpp"
#include "analysis/diff/step_range.hpp"
#include "analysis/gpu/attribution.hpp"
#include "analysis/gpu/critical_path.hpp"
#include "analysis/gpu/device_figures.hpp"
#include "analysis/gpu/kernel_times.hpp"
#include "analysis/history/history.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/memory/memory.hpp"
#include "analysis/model/efficiency.hpp"
#include "analysis/model/graphs.hpp"
#include "analysis/model/modules.hpp"
#include "analysis/model/phases.hpp"
#include "analysis/omissions.hpp"
#include "analysis/overview.hpp"
#include "analysis/ranks/summary.hpp"
#include "analysis/serving/engine_steps.hpp"
#include "analysis/serving/requests.hpp"
#include "analysis/serving/spans.hpp"
#include "analysis/steps.hpp"
#include "analysis/unreadable.hpp"

namespace tracewick::analysis {

/// Every analysis, in the order of the report's tables. Each has `add(const Input&)` for one
/// process, `finish(Tables&)` for its tables, and `TRACEWICK_FIELDS`, by which it is joined with
/// that of other parts and packed for Ray.
using Analyses =
    std::tuple<Overview, StepTimes, History, compile::Summary, CallTimes, Culprits, LoopStates,
               LoopCosts, BatchSizes, Imbalance, gpu::DeviceFigures, gpu::IdleSites,
               gpu::CriticalPaths, gpu::KernelTimes, gpu::Attribution, model::StepPhases,
               model::Modules, model::Efficiency, model::Graphs, Memory, Leaks, Omissions,
               serving::Requests, serving::EngineSteps, serving::Spans, StepCosts, ranks::Summary>;

/// All that is kept of some parts once they are closed. It refers to nothing in them.
struct Summary {
  Analyses analyses;
  trace::Losses losses;
  std::vector<UnreadableRow> unreadable;
  std::size_t parts = 0;
  TRACEWICK_FIELDS(analyses, losses, unreadable, parts)

  template <typename Analysis>
  [[nodiscard]] const Analysis& get() const {
    return std::get<Analysis>(analyses);
  }
};

struct SummaryOptions {
  /// If not, it has little more than the processes, steps and compilations.
  bool scans = true;
  /// Leaves the tables empty that grow with the number of steps. Text and findings need none of
  /// them.
  bool is_brief = false;
  /// Also fills `StepCosts`, which only a comparison needs and which slows the sweep.
  bool compares = false;
  /// For `StepCosts`: the loops by whose steps a process without any is measured.
  const StepCosts* loops = nullptr;
  /// For a comparison: the loops count as having had only these steps.
  std::optional<StepRange> steps;
};

/// The first stage. A file that cannot be read gives a summary that says so.
Summary summarize(const trace::PartSource& source, unsigned threads, trace::Progress& progress,
                  trace::PartNumber number, const SummaryOptions& options = {});
Summary summary_without(const std::filesystem::path& file, const std::string& error);
/// Of all parts, side by side. It advances `progress` as `expect_fold` expects.
Summary summarize(const trace::Trace& trace, trace::Progress& progress,
                  const SummaryOptions& options = {});

}  // namespace tracewick::analysis
