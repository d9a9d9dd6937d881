#pragma once

#include "trace/gpu/launches.hpp"

namespace tracewick::analysis {

/// Parts of a step's operator time that only the GPU's records show. They are means over the steady
/// steps that have those records, and serve as estimates for the other steps.
struct LaunchCosts {
  trace::Nanos capture = 0;     ///< What recording the API calls cost.
  trace::Nanos full_queue = 0;  ///< How long launches waited for room in the queue.
};

LaunchCosts launch_costs_of_a_step(const trace::Process& process,
                                   const trace::gpu::DeviceWork& work,
                                   const trace::gpu::Launches& launches);

}  // namespace tracewick::analysis
