#pragma once

#include "trace/gpu/device_work.hpp"
#include "trace/steps.hpp"

namespace tracewick::trace::gpu {

/// Makes each step last until its work has ended, and removes those whose work never ran. The
/// work has its times of issue.
void extend_steps(Steps& steps, const DeviceWork& work);

}  // namespace tracewick::trace::gpu
