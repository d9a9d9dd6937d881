#include "sources/cpython/frames.hpp"

#include <algorithm>

namespace tracewick::cpython {

bool set_code_extra(PyCodeObject* code, Py_ssize_t index, void* value) {
#if PY_VERSION_HEX < 0x030F0000
  // In these versions the slots follow their count.
  const auto count = [code] { return static_cast<Py_ssize_t*>(code->co_extra); };
  const Py_ssize_t needed = std::max(count() == nullptr ? 0 : *count(), index + 1);
  if (PyUnstable_Code_SetExtra(reinterpret_cast<PyObject*>(code), index, value) != 0) return false;
  *count() = needed;
  return true;
#else
  return PyUnstable_Code_SetExtra(reinterpret_cast<PyObject*>(code), index, value) == 0;
#endif
}

Reference local_variable(PyFrameObject* frame, const char* name) {
  if (frame == nullptr) return nullptr;
#if PY_VERSION_HEX >= 0x030C0000
  Reference value(PyFrame_GetVarString(frame, name));
#else
  const Reference all = attribute(reinterpret_cast<PyObject*>(frame), "f_locals");
  Reference value(all ? PyMapping_GetItemString(all.get(), name) : nullptr);
#endif
  if (!value) PyErr_Clear();
  return value;
}

#if PY_VERSION_HEX >= 0x030B0000

std::string qualified_name(PyCodeObject* code, PyFrameObject* /*frame*/) {
  return utf8(code->co_qualname);
}

#else  // Before 3.11 a code object does not know its qualified name.

Py_ssize_t qualified_name_slot() {
  static const Py_ssize_t slot =
      _PyEval_RequestCodeExtraIndex([](void* name) { Py_XDECREF(static_cast<PyObject*>(name)); });
  return slot;
}

void label_code(PyCodeObject* code, PyObject* name) {
  if (qualified_name_slot() < 0) return;
  void* known = nullptr;
  _PyCode_GetExtra(reinterpret_cast<PyObject*>(code), qualified_name_slot(), &known);
  if (known == nullptr && set_code_extra(code, qualified_name_slot(), name)) Py_INCREF(name);
  PyErr_Clear();
}

/// The compiler stores each function's qualified name right after its code.
void label_inner_functions(PyCodeObject* code) {
  for (Py_ssize_t at = 0; at + 1 < PyTuple_GET_SIZE(code->co_consts); ++at) {
    PyObject* const inner = PyTuple_GET_ITEM(code->co_consts, at);
    PyObject* const name = PyTuple_GET_ITEM(code->co_consts, at + 1);
    if (!PyCode_Check(inner) || !PyUnicode_Check(name)) continue;
    PyObject* const short_name = reinterpret_cast<PyCodeObject*>(inner)->co_name;
    if (PyUnicode_Tailmatch(name, short_name, 0, PY_SSIZE_T_MAX, 1) != 1) continue;
    label_code(reinterpret_cast<PyCodeObject*>(inner), name);
  }
}

namespace {

/// For a method that was defined before recording began.
std::string name_through_self(PyCodeObject* code, PyFrameObject* frame) {
  if (frame == nullptr || code->co_argcount == 0 || frame->f_localsplus[0] == nullptr) return {};
  PyObject* const classes = Py_TYPE(frame->f_localsplus[0])->tp_mro;
  for (Py_ssize_t at = 0; classes != nullptr && at < PyTuple_GET_SIZE(classes); ++at) {
    PyObject* const members =
        reinterpret_cast<PyTypeObject*>(PyTuple_GET_ITEM(classes, at))->tp_dict;
    PyObject* const method = PyDict_GetItem(members, code->co_name);
    if (method != nullptr && PyFunction_Check(method) &&
        PyFunction_GET_CODE(method) == reinterpret_cast<PyObject*>(code)) {
      return utf8(reinterpret_cast<PyFunctionObject*>(method)->func_qualname);
    }
  }
  return {};
}

}  // namespace

std::string qualified_name(PyCodeObject* code, PyFrameObject* frame) {
  void* label = nullptr;
  if (qualified_name_slot() >= 0) {
    label_inner_functions(code);
    _PyCode_GetExtra(reinterpret_cast<PyObject*>(code), qualified_name_slot(), &label);
  }
  if (label != nullptr) return utf8(static_cast<PyObject*>(label));
  const std::string method = name_through_self(code, frame ? frame : PyEval_GetFrame());
  return method.empty() ? utf8(code->co_name) : method;
}

#endif

}  // namespace tracewick::cpython
