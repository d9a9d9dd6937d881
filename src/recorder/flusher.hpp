#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "recorder/loss_counters.hpp"
#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

/// Copies a buffered file to disk five times a second, also while the job hangs.
class Flusher {
 public:
  /// `chore` runs after each flush, and must not throw.
  Flusher(TraceFile& file, LossCounters& losses, std::function<void()> chore);

  void flush() noexcept;
  /// For the job's threads to call, since ours has no standard error.
  void warn_if_behind();

 private:
  /// Returns an `errno`, or 0.
  int write_out() noexcept;

  TraceFile& file_;
  LossCounters::Counter behind_;
  std::mutex mutex_;
  std::atomic<int> error_ = 0;
  std::atomic_flag warned_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace tracewick::recorder
