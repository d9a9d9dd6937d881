#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "trace/gpu/launches.hpp"
#include "trace/join.hpp"
#include "trace/parallel.hpp"
#include "trace/part.hpp"
#include "trace/ranks/device_calls.hpp"

namespace tracewick::trace {

/// Tells `progress` how much `fold_parts` will do: each part's size once to open it, once to scan
/// it.
inline void expect_fold(const Trace& trace, Progress& progress) {
  for (const PartSource& source : trace) progress.expect(2 * source.bytes);
}

/// Each part's share of the cores, when all are opened side by side.
inline unsigned threads_per_part(const Trace& trace) {
  return std::max<std::size_t>(1, available_threads() / std::max<std::size_t>(1, trace.size()));
}

/// A part's place in its trace.
struct PartNumber {
  std::size_t index = 0;
  std::size_t count = 1;
};

/// Reads a part, and adds what every format derives in the same way. It does not extend the steps
/// to the end of their GPU work, so it is for callers that run `gpu::read_activity` themselves.
inline std::unique_ptr<Part> read_part(const PartSource& source, unsigned threads,
                                       Progress& progress, PartNumber number = {}) {
  std::unique_ptr<Part> part = source.open(threads, progress);
  // An export, or a part that wraps an open one, has already counted this loss.
  const bool is_checked = part->losses.count("implausible_times") != 0;
  // Each part numbers its processes without knowing how many the others have.
  std::size_t id = number.index;
  for (Process& process : part->processes) {
    if (!part->has_ids) process.id = static_cast<ProcessId>(id);
    id += number.count;
    if (!is_checked && process.time.length() > kYear) part->losses.add("implausible_times");
    classify_steps(process);
    ranks::time_device_calls(*part, process);
  }
  return part;
}

/// Like `read_part`, but also extends the steps to the end of their GPU work.
inline std::unique_ptr<Part> open_part(const PartSource& source, unsigned threads,
                                       Progress& progress, PartNumber number = {}) {
  std::unique_ptr<Part> part = read_part(source, threads, progress, number);
  for (Process& process : part->processes) {
    if (!process.steps.list.empty() && !process.steps.follow_gpu)
      gpu::read_activity(*part, process);
  }
  return part;
}

/// Summarises the parts side by side, and `join`s the summaries in the parts' order.
/// A summary outlives its part, so it may refer to nothing in it.
/// `summarize` opens its source itself, with the given number of threads.
template <typename Summarize, typename Summary = std::invoke_result_t<Summarize, const PartSource&,
                                                                      unsigned, PartNumber>>
Summary fold_sources(const Trace& trace, Progress& progress, const Summarize& summarize) {
  const unsigned threads_each = threads_per_part(trace);
  Summary joined;
  std::mutex joining;
  std::vector<std::unique_ptr<Summary>> waiting(trace.size());
  std::size_t next_to_join = 0;
  parallel_for(trace.size(), available_threads(), [&](std::size_t index) {
    Summary summary = summarize(trace[index], threads_each, PartNumber{index, trace.size()});
    progress.advance(trace[index].bytes);
    const std::scoped_lock lock(joining);
    waiting[index] = std::make_unique<Summary>(std::move(summary));
    for (; next_to_join < waiting.size(); ++next_to_join) {
      const std::unique_ptr<Summary> ready = std::move(waiting[next_to_join]);
      if (!ready) break;
      join(joined, *ready);
    }
  });
  return joined;
}

/// The same for a `summarize` that takes an open part.
template <typename Summarize>
auto fold_parts(const Trace& trace, Progress& progress, const Summarize& summarize) {
  return fold_sources(trace, progress,
                      [&](const PartSource& source, unsigned threads, PartNumber number) {
                        return summarize(*open_part(source, threads, progress, number));
                      });
}

}  // namespace tracewick::trace
