#pragma once

// Picks some blocks of Python's and NumPy's allocators for the recorder's search for a leak. Its
// hooks are in place only while the recorder wants them. All of these need the GIL.

namespace tracewick::cpython {

void offer_heap_sampling();
void withdraw_heap_sampling();
/// For a forked child, whose recording has not asked for them.
void unhook_heap();
/// Puts the hooks in or takes them out. The main thread does so by itself, unless it is blocked.
void follow_heap_interest() noexcept;
[[nodiscard]] bool is_sampling_heap();

}  // namespace tracewick::cpython
