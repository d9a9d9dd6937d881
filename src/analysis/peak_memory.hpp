#pragma once

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis {

/// The most that torch's allocators held, for each process and device.
class PeakMemory {
 public:
  void add(const trace::Part& part, const trace::Process& process, const HostSweep& host);
  void merge(PeakMemory&& other);

  /// `memory`.
  void append_to(Tables& tables) const { tables.push_back(peaks_); }

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 1;

  Table peaks_{"memory", {"pid", "rank", "device", "peak_bytes", "peak_at_ns", "relative"}};
};

}  // namespace tracewick::analysis
