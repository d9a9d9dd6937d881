#pragma once

// The interpreter's way of reporting calls: sys.monitoring from 3.12, the profile hook before.

namespace tracewick::cpython {

/// On every thread. False, with a Python exception set, on failure.
bool install_hooks(bool c_calls, bool with_extras);
bool remove_hooks();
/// False while the calling thread's calls would go unseen.
bool is_thread_hooked();
/// Whether a debugger or another profiler sees the calling thread's calls.
bool has_other_hooks();
/// Switches on again the events of code that was not wanted.
void restart_hooks();
/// Gives all threads their hooks back, if the budget that removed them now allows it.
void follow_budget();
/// Where a budget switches whole threads' hooks, a thread of ours must call this repeatedly.
/// Returns the seconds until the next call, or 0 if none is needed.
double pace_hooks();
/// Makes the calling thread's hooks as cheap as they can be while it is folded, and restores them.
void set_thread_folded(bool folded);

}  // namespace tracewick::cpython
