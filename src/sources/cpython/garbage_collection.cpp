#include "sources/cpython/garbage_collection.hpp"

#include <array>
#include <string_view>
#include <utility>

#include "recorder/api.h"
#include "sources/cpython/interception.hpp"
#include "trace/stack_summary.hpp"

namespace tracewick::cpython {
namespace {

Interception collect_interception;
constinit thread_local bool is_collection_explicit = false;

PyObject* collect_explicitly(PyObject* /*function*/, PyObject* const* arguments, std::size_t count,
                             PyObject* keywords) {
  const bool before = std::exchange(is_collection_explicit, true);
  Reference result = collect_interception.pass_on(arguments, count, keywords);
  is_collection_explicit = before;
  return result.release();
}

}  // namespace

PyObject* on_garbage_collection(PyObject* /*module*/, PyObject* const* arguments,
                                Py_ssize_t count) {
  const auto name = [](std::string_view text) {
    return tw_intern(TW_GARBAGE_COLLECTION, as_text(text), {}, 0);
  };
  static const std::array names = {name("garbage collection (generation 0)"),
                                   name("garbage collection (generation 1)"),
                                   name("garbage collection (generation 2)")};
  static tw_name* const explicit_name = name(trace::kExplicitCollection);
  if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1])) Py_RETURN_NONE;
  if (PyUnicode_CompareWithASCIIString(arguments[0], "start") != 0) {
    tw_leave(&names);
  } else if (is_collection_explicit) {
    tw_enter(explicit_name, &names);
  } else if (PyObject* const generation = PyDict_GetItemString(arguments[1], "generation")) {
    tw_enter(names[PyLong_AsSize_t(generation) % names.size()], &names);
  }
  Py_RETURN_NONE;
}

void name_explicit_collections() {
  collect_interception.install(loaded_module("gc").get(), "collect", collect_explicitly);
}

}  // namespace tracewick::cpython
