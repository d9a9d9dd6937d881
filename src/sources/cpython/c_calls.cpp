#include "sources/cpython/c_calls.hpp"

#include <new>
#include <string>
#include <unordered_map>

#include "recorder/api.h"
#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {
namespace {

PyObject* unbound(PyObject* callable) {
  return PyMethod_Check(callable) ? PyMethod_GET_FUNCTION(callable) : callable;
}

const PyMethodDef* definition_of(PyObject* callable) {
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
    return reinterpret_cast<PyMethodDescrObject*>(callable)->d_method;
  }
  return PyCFunction_Check(callable) ? reinterpret_cast<PyCFunctionObject*>(callable)->m_ml
                                     : nullptr;
}

/// The class that defines a method, which need not be that of the object it is bound to.
const PyTypeObject* defining_class(PyTypeObject* type, const PyMethodDef* definition) {
  const Reference name(PyUnicode_FromString(definition->ml_name));
  PyObject* const found = name ? _PyType_Lookup(type, name.get()) : nullptr;
  PyErr_Clear();
  return found != nullptr && Py_IS_TYPE(found, &PyMethodDescr_Type) ? PyDescr_TYPE(found) : type;
}

std::string owner_of(PyObject* callable) {
  if (!PyCFunction_Check(callable)) return PyDescr_TYPE(callable)->tp_name;
  const auto* const function = reinterpret_cast<PyCFunctionObject*>(callable);
  std::string module = utf8(function->m_module);
  PyObject* const self = function->m_self;
  if (!module.empty() || self == nullptr) return module;
  if (PyType_Check(self)) return reinterpret_cast<PyTypeObject*>(self)->tp_name;
  return defining_class(Py_TYPE(self), function->m_ml)->tp_name;
}

/// Null for our own functions.
tw_name* name_of(PyObject* callable, const PyMethodDef* definition) {
  struct Known {
    std::string short_name;  // Shows when a definition was freed and its address reused.
    tw_name* name = nullptr;
  };
  static auto& all = *new std::unordered_map<const PyMethodDef*, Known>;
  const Exclusive exclusive;
  const auto [entry, added] = all.try_emplace(definition);
  Known& known = entry->second;
  if (added || known.short_name != definition->ml_name) {
    const std::string owner = owner_of(callable);
    const std::string text = (owner.empty() ? "" : owner + ".") + definition->ml_name;
    const bool ours = owner.starts_with("tracewick.");
    known = {definition->ml_name, ours ? nullptr : tw_intern(TW_C_CALL, as_text(text), {}, 0)};
  }
  return known.name;
}

}  // namespace

void enter_c_call(PyObject* callable) noexcept {
  callable = unbound(callable);
  const PyMethodDef* const definition = definition_of(callable);
  if (definition == nullptr) return;
  adopt_running_frames();
  try {
    if (tw_name* const name = name_of(callable, definition)) tw_enter(name, definition);
  } catch (const std::bad_alloc&) {
    tw_count_loss("names_dropped", 1);
  }
}

void leave_c_call(PyObject* callable) noexcept {
  // Not `tw_leave`: a call from muted code was never entered, but an outer one may share its key.
  if (const PyMethodDef* const definition = definition_of(unbound(callable))) {
    tw_leave_innermost(definition);
  }
}

}  // namespace tracewick::cpython
