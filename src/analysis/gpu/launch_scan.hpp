#pragma once

#include "analysis/gpu/launches.hpp"

namespace tracewick::analysis::gpu {

/// The scan behind `find_launches`. Its lists are unsorted, and `list` may hold a few calls that
/// launched nothing.
Launches scan_for_launches(const trace::Part& part, const trace::Process& process,
                           const DeviceWork& work);

}  // namespace tracewick::analysis::gpu
