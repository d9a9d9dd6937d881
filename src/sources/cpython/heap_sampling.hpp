#pragma once

// Samples blocks of Python's and NumPy's allocators for the recorder's leak search. The hooks are
// in place only while the recorder wants them. All these functions need the GIL.

namespace tracewick::cpython {

void offer_heap_sampling();
void withdraw_heap_sampling();
/// Call it in a forked child, whose recording has not asked for the hooks.
void unhook_heap();
/// Installs or removes the hooks, as the recorder wants. The main thread does so unless blocked.
void follow_heap_interest() noexcept;
[[nodiscard]] bool is_sampling_heap();

}  // namespace tracewick::cpython
