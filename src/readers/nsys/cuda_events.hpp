#pragma once

#include "readers/nsys/session.hpp"
#include "readers/nsys/workers.hpp"

namespace tracewick::readers::nsys {

/// Adds kernels, copies, memsets, graphs, synchronisation, API calls and the profiler's overhead.
KernelOwners read_cuda_events(Session& session);

}  // namespace tracewick::readers::nsys
