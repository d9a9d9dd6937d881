#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// Like `repr`, but short, and never by the job's own `__repr__`, which may do anything.
std::string describe_value(PyObject* value);
/// The beginning of a `str`, ending in `...` if it has more than `most` characters.
std::string clipped(PyObject* text, Py_ssize_t most);
/// The name of the value's class, without its module.
std::string_view class_name(PyObject* value);

/// Builds the notes of recorder/notes.hpp.
class NoteList {
 public:
  NoteList& add(std::string_view key, std::string_view value);
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace tracewick::cpython
