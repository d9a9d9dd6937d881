#include "analysis/report.hpp"

#include <utility>

#include "analysis/call_times.hpp"
#include "analysis/compile/summary.hpp"
#include "analysis/gpu/summary.hpp"
#include "analysis/host_sweep.hpp"
#include "analysis/overview.hpp"
#include "analysis/peak_memory.hpp"
#include "analysis/ranks/summary.hpp"
#include "analysis/time_split.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis {
namespace {

/// All that is kept of a part once it is closed. It refers to nothing in the part.
struct Summary {
  Overview overview;
  CallTimes calls;
  TimeSplit split;
  compile::Summary compiling;
  gpu::Summary gpu;
  PeakMemory memory;
  OmissionTables omissions;
  ranks::Summary ranks;

  void merge(Summary&& other) {
    overview.merge(std::move(other.overview));
    calls.merge(std::move(other.calls));
    split.merge(std::move(other.split));
    compiling.merge(std::move(other.compiling));
    gpu.merge(std::move(other.gpu));
    omissions.merge(std::move(other.omissions));
    memory.merge(std::move(other.memory));
    ranks.merge(std::move(other.ranks));
  }
};

Summary summarize(const trace::Part& part) {
  Summary summary;
  for (const trace::Process& process : part.processes) {
    const HostSweep host = sweep_host(part, process);
    summary.overview.add(part, process, host);
    summary.calls.add(part, process, host);
    summary.split.add(process, host);
    summary.compiling.add(process);
    summary.gpu.add(part, process, summary.calls);
    summary.omissions.add(process);
    summary.memory.add(part, process, host);
  }
  summary.ranks.add(part);
  summary.overview.add_losses(part.all_losses());
  return summary;
}

}  // namespace

Tables report(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  Summary joined = trace::fold_parts(trace, progress, summarize);

  Tables tables;
  joined.overview.append_to(tables);
  joined.split.append_to(tables);
  joined.compiling.append_to(tables);
  joined.calls.append_to(tables);
  joined.gpu.append_to(tables);
  joined.memory.append_to(tables);
  joined.omissions.append_to(tables);
  std::move(joined.ranks).finish(tables, [&trace](std::span<const ranks::Question> questions) {
    return ranks::answer_all(trace, questions);
  });
  return tables;
}

}  // namespace tracewick::analysis
