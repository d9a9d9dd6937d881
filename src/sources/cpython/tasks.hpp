#pragma once

// Finds the turns of asyncio tasks from their coroutines, so any event loop will do.

#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

/// The coroutine's slice has just begun. If it is the outermost of a task, it is a turn.
void enter_coroutine(PyFrameObject* frame);
void leave_coroutine(const PyFrameObject* frame);

}  // namespace tracewick::cpython
