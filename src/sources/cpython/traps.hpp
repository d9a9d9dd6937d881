#pragma once

// Before Python 3.12 a profile hook slows all code, so a budget must switch it off altogether. A
// trap then brings it back for the frames of a watched function alone, and costs other code
// nothing.
//
// A trapped code object claims a very large stack. On 3.11 its frame therefore needs a stack chunk
// of its own from the arena allocator, and so does each function that it calls. We hook that
// allocator to see control enter and leave the frame. On 3.10 a frame evaluator checks the size
// instead; on 3.11 an evaluator would stop the inlining of all calls.

#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

namespace tracewick::cpython::traps {

/// Called when a thread enters or returns to a trapped frame, and when it has left one. It must not
/// run Python code.
using Listener = void (*)(PyThreadState* thread, bool is_in_trap);

/// Traps the watched functions that exist, and those of each module that is imported later.
void install(Listener listener);
/// Traps the functions of watches declared since the last call. False if traps do not work now.
bool refresh();
void remove();

[[nodiscard]] bool is_set(const PyCodeObject* code);
/// Call it as watched code, or a compiler's copy of it, begins. `is_last` removes the trap, since
/// later calls do not matter.
void enter(PyCodeObject* code, bool is_last);
/// Whether the thread is in a trapped frame, so that the listener hears of its calls and returns.
[[nodiscard]] bool is_in_trap(const PyThreadState* thread);
/// Whether this is the traps' frame evaluator, which leaves frames as they are.
[[nodiscard]] bool is_own(_PyFrameEvalFunction evaluator);

}  // namespace tracewick::cpython::traps

#endif
