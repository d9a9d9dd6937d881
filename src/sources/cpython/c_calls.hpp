#pragma once

#include <Python.h>

namespace tracewick::cpython {

// Both ignore anything but built-in functions and methods.
void enter_c_call(PyObject* callable) noexcept;
void leave_c_call(PyObject* callable) noexcept;

}  // namespace tracewick::cpython
