#pragma once

#include <Python.h>

#include <memory>
#include <string>

namespace tracewick::cpython {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
/// An owned reference, or null.
using Reference = std::unique_ptr<PyObject, Release>;

template <typename Object>
Reference own(Object* object) {
  return Reference(reinterpret_cast<PyObject*>(object));
}

/// Null, with no exception left set, if `object` is null or lacks it.
inline Reference attribute(PyObject* object, const char* name) {
  Reference value(object == nullptr ? nullptr : PyObject_GetAttrString(object, name));
  if (object != nullptr && !value) PyErr_Clear();
  return value;
}

/// Never fails: lone surrogates, as in undecodable file names, become escapes.
inline std::string utf8(PyObject* text) {
  if (text == nullptr || !PyUnicode_Check(text)) return {};
  const Reference bytes(PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace"));
  if (!bytes) {
    PyErr_Clear();
    return {};
  }
  return {PyBytes_AS_STRING(bytes.get()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.get()))};
}

}  // namespace tracewick::cpython
