#include "sources/cpython/annotations.hpp"

#include <array>
#include <cstdint>
#include <new>
#include <string_view>
#include <utility>

#include "recorder/api.h"
#include "recorder/notes.hpp"
#include "sources/cpython/attributes.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/garbage_collection.hpp"
#include "sources/cpython/pausing.hpp"
#include "sources/cpython/step_end.hpp"
#include "sources/cpython/watched_values.hpp"

namespace tracewick::cpython {
namespace {

constexpr Py_ssize_t kMostRememberedNames = 4096;

/// Caches interned names, so that a repeated name does not take the recorder's lock.
class NameCache {
 public:
  explicit constexpr NameCache(tw_category category) noexcept : category_(category) {}

  /// Null, with an exception set, if memory ran out.
  tw_name* operator[](PyObject* text) noexcept {
    const Exclusive exclusive;
    if (known_ == nullptr) known_ = PyDict_New();
    // A subclass could run its own __hash__ here.
    const Reference key(PyUnicode_FromObject(text));
    if (known_ == nullptr || !key) return nullptr;
    if (PyObject* const address = PyDict_GetItem(known_, key.get())) {
      return static_cast<tw_name*>(PyLong_AsVoidPtr(address));
    }
    try {
      tw_name* const name = tw_intern(category_, as_text(utf8(text)), {}, 0);
      if (PyDict_GET_SIZE(known_) >= kMostRememberedNames) PyDict_Clear(known_);
      const Reference address(PyLong_FromVoidPtr(name));
      return address && PyDict_SetItem(known_, key.get(), address.get()) == 0 ? name : nullptr;
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
      return nullptr;
    }
  }

 private:
  tw_category category_;
  PyObject* known_ = nullptr;
};

constinit NameCache annotation_names(TW_ANNOTATION);
constinit NameCache counter_names(TW_COUNTER);

/// Checked also while not recording, so that switching the recorder on cannot break a program.
bool is_name(PyObject* name) {
  if (PyUnicode_Check(name)) return true;
  PyErr_Format(PyExc_TypeError, "the name must be a str, not %s", Py_TYPE(name)->tp_name);
  return false;
}

struct Span {
  PyObject base;
  PyObject* name;
  PyObject* attributes;  ///< A dictionary.
  std::uint64_t token;
  std::uint32_t depth;  ///< Entering an open span again adds no second range.
};

Span& as_span(PyObject* object) { return *reinterpret_cast<Span*>(object); }

PyObject* new_span(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* name = nullptr;
  PyObject* attributes = nullptr;
  if (PyArg_UnpackTuple(arguments, "span", 2, 2, &name, &attributes) == 0 || !is_name(name))
    return nullptr;
  if (!PyDict_Check(attributes)) return PyErr_Format(PyExc_TypeError, "attributes must be a dict");
  PyObject* const span = type->tp_alloc(type, 0);
  if (span == nullptr) return nullptr;
  as_span(span).name = Py_NewRef(name);
  as_span(span).attributes = Py_NewRef(attributes);
  return span;
}

void free_span(PyObject* span) {
  PyTypeObject* const type = Py_TYPE(span);
  Py_DECREF(as_span(span).name);
  Py_DECREF(as_span(span).attributes);
  type->tp_free(span);
  Py_DECREF(type);
}

std::uint64_t begin_span_range(tw_name* name, PyObject* attributes) noexcept try {
  if (PyDict_GET_SIZE(attributes) == 0) return tw_begin_range(name);
  return tw_begin_noted_range(name, as_text(attribute_notes(attributes)));
} catch (const std::bad_alloc&) {
  return tw_begin_range(name);
}

PyObject* enter_span(PyObject* self, PyObject* /*unused*/) {
  Span& span = as_span(self);
  if (span.depth++ == 0 && tw_epoch() != 0) {
    tw_name* const name = annotation_names[span.name];
    if (name == nullptr) return nullptr;
    adopt_running_frames();
    span.token = begin_span_range(name, span.attributes);
  }
  Py_RETURN_NONE;
}

PyObject* exit_span(PyObject* self, PyObject* const* /*arguments*/, Py_ssize_t /*count*/) {
  Span& span = as_span(self);
  if (span.depth != 0 && --span.depth == 0) tw_end_range(std::exchange(span.token, 0));
  Py_RETURN_NONE;
}

PyObject* name_of_span(PyObject* self, void* /*unused*/) { return Py_NewRef(as_span(self).name); }

PyObject* attributes_of_span(PyObject* self, void* /*unused*/) {
  return Py_NewRef(as_span(self).attributes);
}

PyObject* instant(PyObject* /*module*/, PyObject* text) {
  if (!is_name(text)) return nullptr;
  if (tw_epoch() == 0) Py_RETURN_NONE;
  tw_name* const name = annotation_names[text];
  if (name == nullptr) return nullptr;
  tw_instant(name);
  Py_RETURN_NONE;
}

PyObject* counter(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "counter takes a name and a value");
  if (!is_name(arguments[0])) return nullptr;
  if (PyNumber_Check(arguments[1]) == 0) {
    return PyErr_Format(PyExc_TypeError, "the value must be a number, not %s",
                        Py_TYPE(arguments[1])->tp_name);
  }
  // Converted only when needed: for a tensor on a GPU this waits for the device.
  if (tw_epoch() == 0) Py_RETURN_NONE;
  const double value = PyFloat_AsDouble(arguments[1]);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) return nullptr;
    PyErr_Clear();
    tw_count_loss("counter_not_a_number", 1);
    Py_RETURN_NONE;
  }
  tw_name* const name = counter_names[arguments[0]];
  if (name == nullptr) return nullptr;
  tw_counter(name, value);
  Py_RETURN_NONE;
}

PyObject* step(PyObject* /*module*/, PyObject* /*unused*/) {
  if (tw_epoch() != 0) {
    before_step_end();
    tw_end_step(TW_STEP_MARKED, 0, 0, TW_KIN_UNKNOWN);
  }
  follow_pause();
  Py_RETURN_NONE;
}

template <typename Function>
PyCFunction as_method(Function function) noexcept {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

bool define_annotations(PyObject* module) {
  static std::array span_methods = {
      PyMethodDef{"__enter__", enter_span, METH_NOARGS},
      PyMethodDef{"__exit__", as_method(exit_span), METH_FASTCALL},
      PyMethodDef{},
  };
  static std::array span_properties = {PyGetSetDef{"_name", name_of_span},
                                       PyGetSetDef{"_attributes", attributes_of_span},
                                       PyGetSetDef{}};
  static std::array slots = {
      PyType_Slot{Py_tp_new, reinterpret_cast<void*>(new_span)},
      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(free_span)},
      PyType_Slot{Py_tp_methods, span_methods.data()},
      PyType_Slot{Py_tp_getset, span_properties.data()},
      PyType_Slot{},
  };
  static PyType_Spec span{"tracewick._recorder.Span", sizeof(Span), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  static std::array functions = {
      PyMethodDef{"instant", instant, METH_O},
      PyMethodDef{"counter", as_method(counter), METH_FASTCALL},
      PyMethodDef{"step", step, METH_NOARGS},
      PyMethodDef{"on_collection", as_method(on_garbage_collection), METH_FASTCALL},
      PyMethodDef{},
  };
  const Reference type(PyType_FromSpec(&span));
  return type && PyModule_AddObjectRef(module, "Span", type.get()) == 0 &&
         PyModule_AddFunctions(module, functions.data()) == 0;
}

}  // namespace tracewick::cpython
