#pragma once

// Finds a variable such as `total` in `total += loss`, which keeps every step's autograd graph
// alive. The graph's nodes come from no allocator that we follow.

namespace tracewick::cpython {

/// Call it at a step's end. It searches once in each of the recorder's leak searches.
void look_for_kept_graphs() noexcept;

}  // namespace tracewick::cpython
