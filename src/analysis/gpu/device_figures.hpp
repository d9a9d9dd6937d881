#pragma once

#include "analysis/gpu/idle_time.hpp"
#include "trace/fields.hpp"

namespace tracewick::analysis::gpu {

/// How each device spent its time, as a whole and in each step.
class DeviceFigures {
 public:
  DeviceFigures();
  void add(const Timeline& timeline, const Device& device, const ByStep<IdleTime>& idle);
  void merge(DeviceFigures&& other);

  /// `gpu` and `gpu_steps`.
  void append_to(Tables& tables) const;

 private:
  friend struct trace::Fields;
  static constexpr std::size_t kFields = 2;

  Table devices_{"gpu", {"pid", "rank", "device", "ties", "near_ties", "overlaps"}};
  Table steps_{"gpu_steps", {"pid", "rank", "device", "step", "warm_up"}};
};

}  // namespace tracewick::analysis::gpu
