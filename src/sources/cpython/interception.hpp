#pragma once

#include <Python.h>

#include <atomic>
#include <cstddef>
#include <cstring>

#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {

/// Sends the calls of a built-in function to one of ours. The function stays the same object, so
/// it binds, hashes, pickles and prints as before, adds no frame to a traceback, and references
/// that the job took earlier lead to us too.
///
/// An interception lasts as long as the process, so a hook must pass calls on while nothing
/// records. A function may be intercepted several times: the last hook installed runs first.
class Interception {
 public:
  /// False if `module.name` is not the built-in function any more. A second call changes nothing.
  bool install(PyObject* module, const char* name, vectorcallfunc hook) {
    if (next_ != nullptr) return true;
    const Reference found = stored_attribute(module, name);
    if (!found || !PyCFunction_CheckExact(found.get())) return false;
    auto& function = *reinterpret_cast<PyCFunctionObject*>(found.get());
    return function.m_self == module && std::strcmp(function.m_ml->ml_name, name) == 0 &&
           install(function, hook);
  }

  bool install(PyCFunctionObject& function, vectorcallfunc hook) {
    if (next_ != nullptr) return true;
    // A copy of the function as it is now, with any earlier hook.
    static PyMethodDef placeholder{"", nullptr, METH_VARARGS};
    Reference copy = checked(PyCFunction_NewEx(&placeholder, function.m_self, function.m_module));
    if (!copy) return false;
    reinterpret_cast<PyCFunctionObject*>(copy.get())->m_ml = function.m_ml;
    reinterpret_cast<PyCFunctionObject*>(copy.get())->vectorcall = function.vectorcall;
    next_ = copy.release();

    // With no calling convention in the flags, neither the interpreter nor Cython can call past
    // `vectorcall`.
    definition_ = *function.m_ml;
    definition_.ml_flags = 0;
    function.vectorcall = hook;
    function.m_ml = &definition_;
    return true;
  }

  /// Calls the next hook, or the function itself. Null, with an exception set, if that raises.
  Reference pass_on(PyObject* const* arguments, std::size_t count, PyObject* keywords) const {
    return run_python(PyObject_Vectorcall, next_.load(), arguments, count, keywords);
  }

 private:
  std::atomic<PyObject*> next_ = nullptr;
  PyMethodDef definition_{};
};

}  // namespace tracewick::cpython
