#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "format/samples.hpp"
#include "recorder/cpu_quota.hpp"
#include "recorder/kernel_file.hpp"
#include "recorder/sampling.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::recorder {

/// Returns the CPU time of a thread of this process, or nothing if the thread has ended.
std::optional<std::chrono::nanoseconds> cpu_time_of(std::uint32_t tid);

/// Asks the kernel how another thread spends its time. Only the thread that made it may use it.
class ThreadMeter {
 public:
  ThreadMeter(std::uint32_t tid, bool has_own_descriptors);

  struct Reading {
    format::ThreadClocks clocks{};  ///< Since the last reading.
    trace::ThreadState state = trace::ThreadState::kUnknown;
    trace::WaitCall call = trace::WaitCall::kOther;
    std::uint32_t hidden = 0;
  };

  [[nodiscard]] std::uint32_t tid() const { return tid_; }
  /// `lateness` is by how much the calling thread has overslept.
  Reading read(const tw_interpreter& interpreter, CpuQuota& quota,
               std::chrono::nanoseconds lateness);
  /// The number of cores that the thread may run on.
  [[nodiscard]] std::uint32_t cores() const;

 private:
  struct Totals {
    std::int64_t wall = 0;
    std::int64_t cpu = 0;
    std::optional<std::int64_t> runnable;
    std::int64_t own_runnable = 0;
    std::int64_t other_threads = 0;
  };
  Totals totals();
  void read_state(const tw_interpreter& interpreter, Reading& reading);

  std::uint32_t tid_;
  KernelFile run_queue_;
  KernelFile own_run_queue_;
  KernelFile system_call_;
  Totals last_ = totals();
  /// Off-CPU time that no counter explains yet. The kernel reports a wait for a core only when it
  /// ends, and throttling only when the quota's period ends.
  std::int64_t unexplained_ = 0;
  /// Throttled time that is carried to the next reading, since the kernel counts the thread's wait
  /// only when it runs again.
  std::int64_t spare_throttled_ = 0;
};

}  // namespace tracewick::recorder
