#pragma once

namespace tracewick::cpython {

/// Notes torch's number of threads and the debugging modes that are on. It is cheap to call from
/// the loop: it checks on calls 1, 2, 4, 8 and so on, and otherwise once a second.
void look_at_settings();
bool is_tracemalloc_on();

}  // namespace tracewick::cpython
