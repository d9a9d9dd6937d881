#pragma once

#include <Python.h>

#include <string>

namespace tracewick::cpython {

/// Encodes a span's attributes as the notes of recorder/notes.hpp. Numbers stay numbers.
std::string attribute_notes(PyObject* attributes);

}  // namespace tracewick::cpython
