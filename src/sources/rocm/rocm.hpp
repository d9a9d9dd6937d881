#pragma once

#include <cstdint>
#include <string>

#include "sources/gpu/capture.hpp"

namespace tracewick::rocm {

// The first library that works serves the process for good. Both throw `gpu::Unavailable`.

/// Call it once HIP is loaded: otherwise roctracer silently skips HIP.
gpu::Backend& roctracer_backend(const std::string& path);
/// The SDK must have called `configure_rocprofiler`, unless `may_force` lets us ask it to now.
gpu::Backend& rocprofiler_backend(const std::string& path, bool may_force);

/// Does the work of `rocprofiler_configure`, which the SDK calls before HIP initialises.
void* configure_rocprofiler(std::uint32_t version, void* client);

}  // namespace tracewick::rocm
