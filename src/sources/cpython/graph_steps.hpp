#pragma once

// An optimiser step that a CUDA graph captures does not run at capture, but in each replay.

#include <cstdint>

namespace tracewick::cpython {

void watch_graphs();

/// True if a graph is being captured, whose replays will then end this optimiser's steps.
bool leave_step_to_graph(std::uint64_t series);

}  // namespace tracewick::cpython
