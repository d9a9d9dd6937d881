#pragma once

#include <unordered_map>

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

/// Which functions, operators and annotations took the time, summed over processes.
class CallTimes {
 public:
  void add(const trace::Part& part, const trace::Process& process, const HostSweep& host);
  /// Credits an operator or annotation with the device work that it launched.
  void add_gpu_time(const trace::Name& name, trace::Nanos time);
  void merge(CallTimes&& other);

  /// `functions`, `operators` and `annotations`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 1;

  struct Totals {
    CallTotals host;
    trace::Nanos gpu = 0;
    bool partial = false;  ///< Some of its calls may be missing.
    bool muted = false;
  };
  std::unordered_map<trace::Name, Totals, trace::NameHash> by_name_;
};

}  // namespace tracewick::analysis
