#pragma once

#include "readers/nsys/session.hpp"

namespace tracewick::readers::nsys {

/// Adds kernels, copies, memsets, graphs, synchronisation, API calls and the profiler's overhead.
void read_cuda_events(Session& session);

}  // namespace tracewick::readers::nsys
