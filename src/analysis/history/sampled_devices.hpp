#pragma once

#include <span>

#include "trace/gpu/device_work.hpp"
#include "trace/history.hpp"

namespace tracewick::analysis {

/// For the rows in which a budget or a pause left out some of the GPU's work. The recorded steps of
/// such a row stand for its others, or else those of the whole run.
void estimate_busy_times(const trace::gpu::DeviceWork& work, const trace::Steps& steps,
                         std::span<trace::Stretch> rows);

}  // namespace tracewick::analysis
