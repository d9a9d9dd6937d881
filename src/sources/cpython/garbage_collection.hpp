#pragma once

#include <Python.h>

namespace tracewick::cpython {

/// For `gc.callbacks`.
PyObject* on_garbage_collection(PyObject* module, PyObject* const* arguments, Py_ssize_t count);
/// Gives the garbage collections that `gc.collect` starts a name of their own.
void name_explicit_collections();

}  // namespace tracewick::cpython
