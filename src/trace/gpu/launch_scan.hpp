#pragma once

#include "trace/gpu/launches.hpp"

namespace tracewick::trace::gpu {

/// The scan behind `read_activity`. Its lists are unsorted, and `list` may hold a few calls that
/// launched nothing.
Launches scan_for_launches(const Part& part, const Process& process, const DeviceWork& work);

}  // namespace tracewick::trace::gpu
