#include "analysis/report.hpp"

#include <utility>

#include "analysis/call_times.hpp"
#include "analysis/host_sweep.hpp"
#include "analysis/overview.hpp"
#include "analysis/time_split.hpp"
#include "trace/fold.hpp"

namespace tracewick::analysis {
namespace {

/// All that is kept of a part once it is closed. It refers to nothing in the part.
struct Summary {
  Overview overview;
  CallTimes calls;
  TimeSplit split;

  void merge(Summary&& other) {
    overview.merge(std::move(other.overview));
    calls.merge(std::move(other.calls));
    split.merge(std::move(other.split));
  }
};

Summary summarize(const trace::Part& part) {
  Summary summary;
  for (const trace::Process& process : part.processes) {
    const HostSweep host = sweep_host(part, process);
    summary.overview.add(part, process, host);
    summary.calls.add(part, host);
    summary.split.add(process, host);
  }
  summary.overview.add_losses(part.all_losses());
  return summary;
}

}  // namespace

Tables report(const trace::Trace& trace, trace::Progress& progress) {
  trace::expect_fold(trace, progress);
  const Summary joined = trace::fold_parts(trace, progress, summarize);

  Tables tables;
  joined.overview.append_to(tables);
  joined.split.append_to(tables);
  joined.calls.append_to(tables);
  return tables;
}

}  // namespace tracewick::analysis
