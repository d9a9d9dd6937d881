#pragma once

// Flight Recorder dumps and memory snapshots are pickles of plain data, which Python's own
// unpickler reads.

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "readers/flight/flight.hpp"
#include "readers/memory/snapshot.hpp"

namespace tracewick::bindings {

/// A borrowed object, or empty. A value of another type than was asked for reads as empty.
class PickledNode {
 public:
  explicit PickledNode(PyObject* object) : object_(object) {}

  /// `key` is a literal.
  PickledNode operator[](const char* key) const {
    static std::unordered_map<const char*, PyObject*> interned;
    if (object_ == nullptr || !PyDict_Check(object_)) return PickledNode(nullptr);
    PyObject*& name = interned[key];
    if (name == nullptr) name = nanobind::str(key).release().ptr();
    return PickledNode(PyDict_GetItem(object_, name));
  }

  [[nodiscard]] std::string text() const {
    if (object_ == nullptr || !PyUnicode_Check(object_)) return {};
    Py_ssize_t size = 0;
    const char* const bytes = PyUnicode_AsUTF8AndSize(object_, &size);
    if (bytes == nullptr) PyErr_Clear();
    return bytes == nullptr ? "" : std::string(bytes, size);
  }

  [[nodiscard]] std::optional<std::int64_t> integer() const {
    if (object_ == nullptr || !PyLong_Check(object_)) return std::nullopt;
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object_, &overflow);
    return overflow == 0 ? std::optional(number) : std::nullopt;
  }

  [[nodiscard]] const void* identity() const { return object_; }
  [[nodiscard]] bool is_true() const { return object_ == Py_True; }

  void each(const auto& visit) const {
    if (object_ == nullptr) return;
    if (PyList_Check(object_) || PyTuple_Check(object_)) {
      const std::string no_key;
      for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(object_); ++at)
        visit(no_key, PickledNode(PySequence_Fast_GET_ITEM(object_, at)));
    } else if (PyDict_Check(object_)) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(object_, &at, &key, &value) != 0;)
        visit(PickledNode(key).text(), PickledNode(value));
    }
  }

 private:
  PyObject* object_;
};

/// Guards `PickledNode`'s cache of keys in free-threaded builds.
inline nanobind::ft_mutex one_pickle_at_a_time;

template <template <typename> typename Walk>
auto unpickle(std::string_view bytes) {
  namespace nb = nanobind;
  const nb::gil_scoped_acquire held;
  const nb::ft_lock_guard lock(one_pickle_at_a_time);
  try {
    const nb::object root = nb::module_::import_("tracewick.report.pickles")
                                .attr("plain_data")(nb::bytes(bytes.data(), bytes.size()));
    return Walk<PickledNode>(bytes.size()).run(PickledNode(root.ptr()));
  } catch (const nb::python_error& error) {
    throw readers::json::BadInput(
        nb::str(error.value()).c_str(),
        "Give only Flight Recorder dumps and memory snapshots, which are plain data");
  }
}

}  // namespace tracewick::bindings
