#pragma once

// Python blocks on a collective in torch's C++ methods, which have no Python frame to record.

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// Records the `wait` methods of these two classes of torch as C calls.
void record_waits(PyObject* work_class, PyObject* future_class);

}  // namespace tracewick::cpython
