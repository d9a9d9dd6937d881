#pragma once

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

/// Names the code behind each process's slowest step, its loading of samples and its imports.
class Culprits {
 public:
  void add(const trace::Part& part, const trace::Process& process, const HostSweep& host);
  void merge(Culprits&& other);

  /// `culprits`.
  void append_to(Tables& tables) const { tables.push_back(rows_); }

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 1;

  Table rows_{"culprits",
              {"pid", "rank", "kind", "step", "name", "file", "line", "duration_ns", "whole_ns"}};
};

}  // namespace tracewick::analysis
