#include "sources/cpython/running_python.hpp"

#include <array>
#include <utility>

namespace tracewick::cpython {
namespace {

/// Whether `wanted` is a local variable of the frame, or the last item of one such as `*args`.
bool has_variable(PyObject* frame, const PyObject* wanted) {
  const Reference variables = attribute(frame, "f_locals");
  const Reference values(variables ? PyMapping_Values(variables.get()) : nullptr);
  for (Py_ssize_t at = 0; values && at < PyList_GET_SIZE(values.get()); ++at) {
    PyObject* const value = PyList_GET_ITEM(values.get(), at);
    const Py_ssize_t items = PyTuple_Check(value) ? PyTuple_GET_SIZE(value) : 0;
    if (value == wanted || (items != 0 && PyTuple_GET_ITEM(value, items - 1) == wanted))
      return true;
  }
  PyErr_Clear();
  return false;
}

/// A signal handler is known by its argument: the frame that it has interrupted.
bool passes_through_handler(PyObject* traceback) {
  Reference caller = attribute(traceback, "tb_frame");
  for (Reference entry = attribute(traceback, "tb_next"); entry && entry.get() != Py_None;
       entry = attribute(entry.get(), "tb_next")) {
    Reference frame = attribute(entry.get(), "tb_frame");
    if (has_variable(frame.get(), caller.get())) return true;
    caller = std::move(frame);
  }
  return false;
}

}  // namespace

bool is_for_the_job() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) return true;
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  const bool found = passes_through_handler(traceback);
  PyErr_Restore(type, error, traceback);
  return found;
}

std::string take_error() {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  const std::array<Reference, 3> released = {own(type), own(error), own(traceback)};
  const Reference cause = run_python(PyObject_Repr, error == nullptr ? type : error);
  PyErr_Clear();
  return utf8(cause.get());
}

}  // namespace tracewick::cpython
