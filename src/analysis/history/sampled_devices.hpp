#pragma once

#include <span>

#include "trace/gpu/device_work.hpp"
#include "trace/history.hpp"

namespace tracewick::analysis {

/// Estimates the GPU's busy time for the rows in which a budget or a pause left out some of its
/// work. It extrapolates from the row's recorded steps, or if there are none from the whole run's.
void estimate_busy_times(const trace::gpu::DeviceWork& work, const trace::Steps& steps,
                         std::span<trace::Stretch> rows);

}  // namespace tracewick::analysis
