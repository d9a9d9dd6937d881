#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

/// Copies a buffered file to disk five times a second, also while the job hangs.
class Flusher {
 public:
  /// `chore` runs after each flush, and must not throw.
  Flusher(TraceFile& file, std::function<void()> chore);

  void flush() noexcept;

 private:
  TraceFile& file_;
  std::atomic_flag warned_;
  std::jthread thread_;
};

}  // namespace tracewick::recorder
