#pragma once

// Finds the turns of asyncio tasks from their coroutines, so any event loop will do. A turn lasts
// from a task's resumption to its next suspension.

#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

/// Call it once the coroutine's slice has begun. A task's outermost coroutine begins a turn.
void enter_coroutine(PyFrameObject* frame);
void leave_coroutine(const PyFrameObject* frame);

}  // namespace tracewick::cpython
