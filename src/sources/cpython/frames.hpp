#pragma once

// Frames and code objects, the same way on every CPython version.

#include <Python.h>
#include <frameobject.h>

#include <string>

#include "sources/cpython/reference.hpp"

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#endif

namespace tracewick::cpython {

/// Borrowed from the frame.
inline PyCodeObject* code_of(PyFrameObject* frame) {
  PyCodeObject* const code = PyFrame_GetCode(frame);
  Py_DECREF(code);
  return code;
}

/// `PyUnstable_Code_SetExtra`, but it does not grow the code's slots to include later users'. Their
/// free functions would then run for this code, even at exit, when a ctypes one is gone.
bool set_code_extra(PyCodeObject* code, Py_ssize_t index, void* value);

/// Null, with no exception left set, if the frame has no such variable.
Reference local_variable(PyFrameObject* frame, const char* name);

/// `Linear.forward`. `frame` runs `code`, or is null for the current frame.
std::string qualified_name(PyCodeObject* code, PyFrameObject* frame);

#if PY_VERSION_HEX < 0x030B0000
/// The slot in which code objects keep their qualified names, or -1.
Py_ssize_t qualified_name_slot();
void label_code(PyCodeObject* code, PyObject* name);
void label_inner_functions(PyCodeObject* code);
#endif

}  // namespace tracewick::cpython
