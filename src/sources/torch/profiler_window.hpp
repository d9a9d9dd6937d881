#pragma once

#include <Python.h>

#include <cstdint>

#include "recorder/api.h"

namespace tracewick::torch {

/// One start and stop of torch.profiler, where native GPU capture is missing.
///
/// The profiler maps its counter to the real-time clock along a line from its start to its stop.
/// Reading both clocks at the same two moments undoes that, with no probe event that a filter
/// could swallow.
class ProfilerWindow {
 public:
  /// Right after the profiler has started.
  void open() { first_ = Reading::now(); }
  /// Right before it stops.
  void close() { last_ = Reading::now(); }
  /// Records the GPU activity in a list of `_KinetoEvent`.
  /// False, with an exception set, on failure.
  [[nodiscard]] bool record(PyObject* events) const;

 private:
  struct Reading {
    std::int64_t realtime_ns = 0;
    std::int64_t monotonic_ns = 0;
    static Reading now();
  };

  [[nodiscard]] double share_at(std::int64_t realtime_ns) const;
  [[nodiscard]] std::int64_t monotonic_at(std::int64_t realtime_ns) const;

  Reading first_;
  Reading last_;
};

}  // namespace tracewick::torch
