#include "analysis/diff/model_changes.hpp"

#include <cstdlib>
#include <map>
#include <set>
#include <string>

#include "trace/join.hpp"

namespace tracewick::analysis {
namespace {

/// A part of the mean steady step. Its change is not tested against noise.
struct StepPartChangeRow {
  std::string name;
  Nanos before_ns = 0, after_ns = 0, change_ns = 0;
  TRACEWICK_FIELDS(name, before_ns, after_ns, change_ns)
};

struct RateChangeRow {
  std::string operator_, input_dims;
  Nanos before_call_ns = 0, after_call_ns = 0;
  double before_flops_per_second = 0, after_flops_per_second = 0;
  TRACEWICK_FIELDS(operator_, input_dims, before_call_ns, after_call_ns, before_flops_per_second,
                   after_flops_per_second)
};

using TimesByName = std::map<std::string, Nanos>;

/// Returns the mean over the processes.
TimesByName phase_times(const Summary& run) {
  TimesByName times;
  std::set<ProcessId> processes;
  for (const model::StepPhaseRow& row : run.get<model::StepPhases>().rows) {
    times[std::string(label_of(row.phase))] += row.step_ns;
    processes.insert(row.owner.process);
  }
  for (auto& [name, time] : times) time /= std::ssize(processes);
  return times;
}

TimesByName module_times(const Summary& run) {
  const auto& modules = run.get<model::Modules>();
  TimesByName times;
  for (const auto& [path, totals] : modules.by_path) {
    if (modules.steady_steps != 0) times[path] = modules.step_time(totals);
  }
  return times;
}

/// The largest change comes first. Empty unless both runs have times.
std::vector<StepPartChangeRow> changes_between(TimesByName before, TimesByName after) {
  std::vector<StepPartChangeRow> rows;
  if (before.empty() || after.empty()) return rows;
  for (const auto& [name, time] : before) after[name];
  for (const auto& [name, time] : after) {
    if (time != before[name]) rows.push_back({name, before[name], time, time - before[name]});
  }
  return ranked(std::move(rows),
                [](const StepPartChangeRow& row) { return std::abs(row.change_ns); });
}

/// Sums over precisions and devices, since those may be what changed between the runs.
auto totals_by_shape(const Summary& run) {
  std::map<std::pair<std::string, std::string>, model::ShapeTotals> all;
  for (auto [key, totals] : run.get<model::Efficiency>().shapes) {
    if (totals.flops > 0 && totals.time > 0)
      trace::join(all[{key.operator_, key.input_dims}], totals);
  }
  return all;
}

std::vector<RateChangeRow> rate_changes(const Summary& before, const Summary& after) {
  const auto rate = [](const model::ShapeTotals& totals) {
    return 1e9 * totals.flops / static_cast<double>(totals.time);
  };
  const auto old_totals = totals_by_shape(before);
  std::vector<RateChangeRow> rows;
  for (const auto& [shape, totals] : totals_by_shape(after)) {
    const auto old = old_totals.find(shape);
    if (old == old_totals.end() ||
        old->second.time / old->second.calls == totals.time / totals.calls)
      continue;
    rows.push_back({shape.first, shape.second, old->second.time / old->second.calls,
                    totals.time / totals.calls, rate(old->second), rate(totals)});
  }
  return ranked(std::move(rows), [](const RateChangeRow& row) {
    return std::abs(row.after_call_ns - row.before_call_ns);
  });
}

}  // namespace

void add_model_changes(const Summary& before, const Summary& after, Tables& tables) {
  tables.emplace_back("step_phases", changes_between(phase_times(before), phase_times(after)));
  tables.emplace_back("modules", changes_between(module_times(before), module_times(after)));
  tables.emplace_back("efficiency", rate_changes(before, after));
}

}  // namespace tracewick::analysis
