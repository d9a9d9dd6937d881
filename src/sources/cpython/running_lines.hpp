#pragma once

// Reads another thread's frames while it runs. All memory is read through the kernel, so a frame
// that has been freed meanwhile costs a sample and cannot crash the job.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "recorder/sampling.hpp"
#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// These four implement `tw_interpreter`.
bool find_running_lines(const void* thread, const void* const* keys, std::uint32_t* lines,
                        std::size_t count);
bool read_running_stack(const void* thread, std::vector<tw_frame>& frames);
bool holds_gil(const void* thread);
std::uint64_t own_position();

/// The first argument of this thread's innermost call, which must have one and have just begun.
Reference first_argument();

}  // namespace tracewick::cpython
