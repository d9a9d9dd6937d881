#pragma once

#include "analysis/gpu/timeline.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// Each time is the length of a union of intervals, over all streams of a device.
struct BusyTime {
  std::int64_t kernels = 0;
  Nanos busy = 0;
  Nanos compute = 0;
  Nanos communication = 0;
  Nanos any_kernel = 0;
  Nanos copy = 0;

  [[nodiscard]] Nanos exposed_communication() const { return any_kernel - compute; }
  [[nodiscard]] Nanos exposed_copy() const { return busy - any_kernel; }
};

ByStep<BusyTime> busy_time(const Device& device, const StepWindows& steps);

/// How neighbouring kernels of a stream meet.
struct Contacts {
  std::int64_t ties = 0;
  std::int64_t near_ties = 0;  ///< 1 ns apart, which is how Kineto writes a tie.
  std::int64_t overlaps = 0;
  TRACEWICK_FIELDS(ties, near_ties, overlaps)
};

Contacts contacts(const Device& device, const DeviceWork& work);

}  // namespace tracewick::analysis::gpu
