#include "analysis/outline.hpp"

#include <algorithm>
#include <utility>

#include "analysis/compile/summary.hpp"
#include "analysis/median.hpp"
#include "analysis/overview.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis {
namespace {

struct Outline {
  Overview overview;
  compile::Summary compiling;
  Table step_times{"step_times", {"steps", "median_ns", "slowest_ns"}};

  void merge(Outline&& other) {
    overview.merge(std::move(other.overview));
    compiling.merge(std::move(other.compiling));
    step_times.take_rows(other.step_times);
  }
};

void add_step_times(const trace::Steps& steps, Table& table) {
  const std::vector<trace::Step> steady = steps.steady();
  std::vector<trace::Nanos> times;
  times.reserve(steps.list.size());
  for (const trace::Step& step : steady.empty() ? steps.list : steady) {
    times.push_back(step.time.length());
  }
  if (times.empty()) return;
  table.add(steps.list.size(), median_of(times), std::ranges::max(times));
}

Outline outline_part(const trace::Part& part) {
  Outline result;
  for (const trace::Process& process : part.processes) {
    result.overview.add(part, process, {});
    result.compiling.add(process);
    add_step_times(process.steps, result.step_times);
  }
  result.overview.add_losses(part.all_losses());
  return result;
}

}  // namespace

Tables outline(const trace::Trace& trace) {
  trace::Progress unseen;
  const Outline joined = trace::fold_parts(trace, unseen, outline_part);
  Tables tables{joined.step_times};
  joined.overview.append_to(tables);
  joined.compiling.append_to(tables);
  return tables;
}

}  // namespace tracewick::analysis
