#pragma once

#include "analysis/gpu/distribution.hpp"
#include "analysis/gpu/timeline.hpp"

namespace tracewick::analysis::gpu {

/// How far the host was ahead of a device. One sample for each piece of work that has a launch.
struct Queueing {
  Distribution delay;  ///< From the launch call's return to the start of the work, or 0.
  Distribution depth;  ///< Work on its stream that was issued and had not started, itself included.
  std::int64_t missing_launches = 0;
};

ByStep<Queueing> queueing(const Timeline& timeline, const Device& device);

}  // namespace tracewick::analysis::gpu
