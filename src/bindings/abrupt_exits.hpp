#pragma once

// os._exit, os.execv and os.execve leave without running exit handlers. The other exec functions
// call the last two.

#include <array>
#include <cstddef>
#include <utility>

#include "bindings/conversions.hpp"
#include "recorder/session.hpp"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::bindings {

class AbruptExits {
 public:
  /// `before` and `after_failure` are lists of callbacks, which Python may still change.
  static void announce(nb::list before, nb::list after_failure) {
    Py_XSETREF(before_, before.release().ptr());
    Py_XSETREF(after_failure_, after_failure.release().ptr());
    const cpython::Reference posix = cpython::loaded_module("posix");
    interceptions_[0].install(posix.get(), "_exit", leave<0>);
    interceptions_[1].install(posix.get(), "execv", leave<1>);
    interceptions_[2].install(posix.get(), "execve", leave<2>);
  }

 private:
  /// Nothing that a callback raises may keep the job from leaving, or replace its error.
  static void call_each(PyObject* list) {
    PyObject* type = nullptr;
    PyObject* error = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &error, &traceback);
    const cpython::Reference callbacks(PyList_AsTuple(list));
    for (Py_ssize_t at = 0; callbacks && at < PyTuple_GET_SIZE(callbacks.get()); ++at) {
      cpython::run_python(PyObject_CallNoArgs, PyTuple_GET_ITEM(callbacks.get(), at));
      PyErr_Clear();
    }
    PyErr_Restore(type, error, traceback);
  }

  template <std::size_t kWhich>
  static PyObject* leave(PyObject* /*function*/, PyObject* const* arguments, std::size_t count,
                         PyObject* keywords) {
    call_each(before_);
    recorder::set_ended(true);
    int status = 0;
    if (kWhich == 0 && PyVectorcall_NARGS(count) == 1 && keywords == nullptr &&
        PyLong_Check(arguments[0]) && nb::try_cast(nb::handle(arguments[0]), status)) {
      recorder::note_exit(status);
    }
    cpython::Reference result = interceptions_[kWhich].pass_on(arguments, count, keywords);
    recorder::set_ended(false);
    call_each(after_failure_);
    return result.release();
  }

  static inline std::array<cpython::Interception, 3> interceptions_;
  static inline PyObject* before_ = nullptr;
  static inline PyObject* after_failure_ = nullptr;
};

inline void define_abrupt_exits(nb::module_& module) {
  module.def("expect_exit", recorder::expect_exit);
  module.def("note_caught", recorder::note_caught);
  module.def("write_exit_status", [](const nb::bytes& file, int status) {
    recorder::write_exit_status(path_from(file), status);
  });
  module.def("announce_exits", AbruptExits::announce);
}

}  // namespace tracewick::bindings
