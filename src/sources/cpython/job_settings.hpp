#pragma once

namespace tracewick::cpython {

/// Notes torch's number of threads and the debugging modes that are on. Call it from the loop as
/// often as you like: it looks a few times at first, and then once a second.
void look_at_settings();
bool is_tracemalloc_on();

}  // namespace tracewick::cpython
