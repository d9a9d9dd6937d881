#pragma once

#include <Python.h>

namespace tracewick::cpython {

/// Adds `Span`, `instant`, `counter`, `step` and `on_collection` to the module. They use the bare
/// C API because programs call them in inner loops. False, with an exception set, on failure.
bool define_annotations(PyObject* module);

}  // namespace tracewick::cpython
