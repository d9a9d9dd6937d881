#pragma once

// What torch's allocator holds on the GPUs, for the history. Its statistics are kept on the host,
// so reading them waits for no device.

#include <Python.h>

#include <cstdint>
#include <span>

namespace tracewick::cpython {

/// `statistics(device)` is `torch._C._cuda_memoryStats`. The setting lasts for this recording.
void set_device_memory(PyObject* statistics, std::span<const std::int64_t> capacities);
/// For the end of a step. Takes at most one sample in each second.
void sample_device_memory() noexcept;

}  // namespace tracewick::cpython
