#pragma once

// Before Python 3.12 a profile hook slows all code, so a budget must switch it off altogether. A
// trap then brings it back for the frames of a watched function alone, and costs other code
// nothing.
//
// A trapped code object claims a very large stack. On 3.11 its frame therefore needs a chunk of its
// own from the arena allocator, and so does each function that it calls: taking and freeing those
// chunks tells when control enters and leaves it. On 3.10 a frame evaluation function sees the
// size. That would not do on 3.11, where it stops the inlining of all calls.

#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

namespace tracewick::cpython::traps {

/// Called when a thread enters or returns to a trapped frame, and when it has left one. It must not
/// run Python code.
using Listener = void (*)(PyThreadState* thread, bool is_in_trap);

/// Traps the watched functions that exist, and those of each module that is imported later.
void install(Listener listener);
/// Finds the functions of watches that were declared since. False if traps do not work now.
bool refresh();
void remove();

[[nodiscard]] bool is_set(const PyCodeObject* code);
/// When a call of watched code begins, also of a copy that a compiler has made. With `is_last`,
/// its later calls do not matter.
void enter(PyCodeObject* code, bool is_last);
/// Whether the listener will hear of it when the thread next calls a function, and gets back.
[[nodiscard]] bool is_in_trap(const PyThreadState* thread);
/// Whether this frame evaluation function leaves frames as they are.
[[nodiscard]] bool is_own(_PyFrameEvalFunction evaluator);

}  // namespace tracewick::cpython::traps

#endif
