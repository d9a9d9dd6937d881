#pragma once

#include "trace/gpu/device_work.hpp"
#include "trace/steps.hpp"

namespace tracewick::trace::gpu {

/// Extends each step to the end of its device work, and removes the steps whose work never ran.
/// `Work::issued` must be set.
void extend_steps(Steps& steps, const DeviceWork& work);

}  // namespace tracewick::trace::gpu
