#pragma once

// Finds a variable such as `total` in `total += loss`. It holds the nodes of every step's graph,
// which no allocator that we follow has made.

namespace tracewick::cpython {

/// At a step's end. It looks once each time that the recorder searches for a leak.
void look_for_kept_graphs() noexcept;

}  // namespace tracewick::cpython
