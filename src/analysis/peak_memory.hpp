#pragma once

#include "analysis/host_sweep.hpp"
#include "analysis/table.hpp"

namespace tracewick::analysis {

/// The most that torch's allocators held, for each process and device.
class PeakMemory {
 public:
  void add(const trace::Part& part, const trace::Process& process, const HostSweep& host);
  void merge(PeakMemory&& other);

  /// `memory`.
  void append_to(Tables& tables) const { tables.push_back(peaks_); }

 private:
  Table peaks_{"memory", {"pid", "rank", "device", "peak_bytes", "peak_at_ns", "relative"}};
};

}  // namespace tracewick::analysis
