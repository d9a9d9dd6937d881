#pragma once

#include <string>

#include "sources/gpu/capture.hpp"

namespace tracewick::cuda {

/// Throws `gpu::Unavailable` unless NVIDIA's driver loads and answers.
void require_driver();

/// The first library that works serves the process for good. Throws `gpu::Unavailable`.
gpu::Backend& cupti_backend(const std::string& path);

/// Does the work of `InitializeInjectionNvtx2`, which each library that uses NVTX calls once.
bool inject_nvtx(const void* (*get_export_table)(std::uint32_t id));
/// Does the work of `InitializeInjectionNvtxExtension`, which is called for each extension used.
bool inject_nvtx_extension(const void* description);

}  // namespace tracewick::cuda
