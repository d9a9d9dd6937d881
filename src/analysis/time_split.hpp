#pragma once

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

/// How each step, and each process as a whole, splits into data loading, operators, waiting for a
/// GPU or a collective, garbage collection, compilation and Python. The parts sum to the duration.
class TimeSplit {
 public:
  void add(const trace::Process& process, const HostSweep& host);
  void merge(TimeSplit&& other);

  /// `steps` and `time_split`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  Table steps_{"steps",
               {"pid", "rank", "step", "warm_up", "start_ns", "duration_ns", "data_ns",
                "operator_ns", "sync_ns", "collective_ns", "gc_ns", "compile_ns", "python_ns"}};
  Table processes_{"time_split",
                   {"pid", "rank", "duration_ns", "data_ns", "operator_ns", "sync_ns",
                    "collective_ns", "gc_ns", "compile_ns", "python_ns"}};
};

}  // namespace tracewick::analysis
