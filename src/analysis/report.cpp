#include "analysis/report.hpp"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "analysis/call_times.hpp"
#include "analysis/host_sweep.hpp"
#include "analysis/overview.hpp"
#include "analysis/time_split.hpp"
#include "trace/parallel.hpp"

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
  // Each part counts twice: once for opening it and once for its analysis.
  for (const trace::PartSource& source : trace) progress.expect(2 * source.bytes);
  const unsigned threads = trace::available_threads();
  const auto threads_each = static_cast<unsigned>(
      std::max<std::size_t>(1, threads / std::max<std::size_t>(1, trace.size())));

  Summary joined;
  std::mutex joining;
  std::vector<std::optional<Summary>> waiting(trace.size());
  std::size_t next_to_join = 0;
  trace::parallel_for(trace.size(), threads, [&](std::size_t index) {
    Summary summary = summarize(*trace[index].open(threads_each, progress));
    progress.advance(trace[index].bytes);
    const std::scoped_lock lock(joining);
    waiting[index] = std::move(summary);
    for (; next_to_join < waiting.size(); ++next_to_join) {
      std::optional<Summary> ready = std::exchange(waiting[next_to_join], std::nullopt);
      if (!ready) break;
      joined.merge(std::move(*ready));
    }
  });

  Tables tables;
  joined.overview.append_to(tables);
  joined.split.append_to(tables);
  joined.calls.append_to(tables);
  return tables;
}

Tables outline(const trace::Trace& trace) {
  Overview overview;
  TimeSplit split;
  trace::Progress unseen;
  for (const trace::PartSource& source : trace) {
    const std::unique_ptr<trace::Part> part = source.open(1, unseen);
    for (const trace::Process& process : part->processes) {
      overview.add(*part, process, {});
      split.add(process, {});
    }
    overview.add_losses(part->all_losses());
  }
  Tables tables;
  overview.append_to(tables);
  split.append_to(tables);
  return tables;
}

}  // namespace tracewick::analysis
