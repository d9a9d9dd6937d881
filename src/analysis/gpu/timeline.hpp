#pragma once

#include "analysis/gpu/step_windows.hpp"
#include "trace/gpu/launches.hpp"

namespace tracewick::analysis::gpu {

/// What every GPU analysis of one process starts from.
struct Timeline {
  const trace::Part& part;
  const trace::Process& process;
  const DeviceWork& work;
  const Launches& launches;
  const StepWindows& steps;
};

/// Figures for a device as a whole, and for each of its step windows.
template <typename Figures>
struct ByStep {
  Figures whole{};
  std::vector<Figures> steps;
};

}  // namespace tracewick::analysis::gpu
