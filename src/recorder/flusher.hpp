#pragma once

#include <atomic>
#include <thread>

#include "recorder/trace_file.hpp"

namespace tracewick::recorder {

/// Copies a buffered file to disk five times a second, also while the job hangs.
class Flusher {
 public:
  explicit Flusher(TraceFile& file);

  void flush() noexcept;

 private:
  TraceFile& file_;
  std::atomic_flag warned_;
  std::jthread thread_;
};

}  // namespace tracewick::recorder
