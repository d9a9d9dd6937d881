#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "format/device_records.hpp"
#include "readers/wick/clock_map.hpp"
#include "readers/wick/process_file.hpp"
#include "trace/part.hpp"

namespace tracewick::readers::wick {

/// Keeps a stored time small enough that a damaged record cannot overflow a sum.
inline trace::Nanos device_time(trace::Nanos stored) {
  return std::clamp(stored, trace::Nanos{0}, trace::Nanos{1} << 60U);
}

/// The latest record of whether the process's GPUs have stalled.
class StallRecord {
 public:
  /// False for a record of another type.
  bool add(unsigned type, std::string_view payload);
  [[nodiscard]] std::span<const format::StalledWork> work() const { return work_; }
  /// Fills in `process.stall`. It reads the events only back to the launches, so it is quick.
  void describe(const ProcessFile& file, const ClockMap& clock, trace::Nanos offset,
                trace::Process& process) const;

 private:
  format::DeviceStall stall_{};
  std::vector<format::StalledWork> work_;
};

}  // namespace tracewick::readers::wick
