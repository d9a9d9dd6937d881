#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Why a thread did or did not run. The parts sum to the time that is covered.
struct StateTimes {
  Nanos computing_ns = 0, blocked_ns = 0, gil_ns = 0;
  // Kept off the CPU:
  Nanos other_processes_ns = 0, own_threads_ns = 0, throttled_ns = 0, stopped_ns = 0;
  Nanos page_fault_ns = 0;
  /// Neither on a core nor seen asleep, as when a virtual machine's core is taken away.
  Nanos unknown_ns = 0;
  TRACEWICK_FIELDS(computing_ns, blocked_ns, gil_ns, other_processes_ns, own_threads_ns,
                   throttled_ns, stopped_ns, page_fault_ns, unknown_ns)
};

/// Splits the time that the samples cover.
StateTimes state_times(const trace::Samples& samples);
/// The total time of the steady steps, or of the process if it has no steps.
Nanos sampled_span(const Input& input);
/// `encode (log.py:12) on thread writer`
std::string other_threads_place(const trace::Process& process, trace::SiteFrame frame,
                                std::int64_t tid);

struct LoopStateRow {
  Owner owner;
  std::int64_t steps = 0;  ///< The steady steps. If 0, the row covers the whole process.
  std::int64_t samples = 0;
  Nanos duration_ns = 0;
  StateTimes times;
  Text gil_holder;
  Number cores, torch_threads;
  std::optional<double> quota_cores;
  std::string debug_modes, hidden;
  std::int64_t shared_growth_bytes = 0;
  Nanos kernel_ns = 0;
  std::int64_t faulted_bytes = 0;
  TRACEWICK_FIELDS(owner, steps, samples, duration_ns, times, gil_holder, cores, torch_threads,
                   quota_cores, debug_modes, hidden, shared_growth_bytes, kernel_ns, faulted_bytes)
};

struct BackgroundThreadRow {
  Owner owner;
  std::int64_t tid = 0;
  std::string thread, name, file;
  std::uint32_t line = 0;
  Nanos cpu_ns = 0;
  TRACEWICK_FIELDS(owner, tid, thread, name, file, line, cpu_ns)
};

/// Whether each loop's thread computed, was blocked, waited for the GIL or was kept off the CPU,
/// and what the threads beside it computed.
struct LoopStates {
  std::vector<LoopStateRow> rows;
  std::vector<BackgroundThreadRow> threads;
  TRACEWICK_FIELDS(rows, threads)

  void add(const Input& input);
  void finish(Tables& tables);
};

}  // namespace tracewick::analysis
