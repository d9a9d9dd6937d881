#pragma once

// Python 3.11 hands a call's arguments over to the function, so `x = x + 1` frees a temporary `x`
// at once. With a frame evaluator the caller keeps them until the call returns, which would raise a
// job's peak memory. This file drops the caller's references, to free them as early as before.

#include <Python.h>

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030C0000

#include <internal/pycore_frame.h>

namespace tracewick::cpython {

/// Reserves a slot on code objects before the job can; see `set_code_extra`.
void prepare_handing_over();
void take_arguments_from(_PyInterpreterFrame* caller, _PyInterpreterFrame* frame);

/// Whether only the caller's stack and the callee refer to `argument`, and it may be large.
inline bool is_temporary(PyObject* argument) {
  return argument != nullptr && Py_REFCNT(argument) == 2 && !PyLong_CheckExact(argument) &&
         !PyFloat_CheckExact(argument);
}

/// For a frame that is about to run.
inline void hand_arguments_over(PyThreadState* thread, _PyInterpreterFrame* frame) {
  const int parameters = frame->f_code->co_argcount + frame->f_code->co_kwonlyargcount;
  if (frame->owner != FRAME_OWNED_BY_THREAD) return;
  for (int at = 0; at < parameters; ++at) {
    if (is_temporary(frame->localsplus[at]))
      return take_arguments_from(thread->cframe->current_frame, frame);
  }
}

}  // namespace tracewick::cpython

#endif
