#pragma once

// Helpers for hooks that run Python code, which lets other threads and signal handlers run too.

#include <unistd.h>

#include <string>

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// Calls `function` of Python's C API, which may give up the GIL.
///
/// At exit, older Pythons end a daemon thread that asks for the GIL by unwinding its stack. That
/// would abort the process in a `noexcept` frame, or release references without the GIL. So the
/// thread waits here for the end, as it does by itself in later Pythons.
template <typename Function, typename... Arguments>
Reference run_python(Function function, Arguments... arguments) noexcept {
  try {
    return own(function(arguments...));
  } catch (...) {
    while (true) pause();
  }
}

/// Null, with no exception left set, if it fails.
template <typename... Arguments>
Reference call_method(PyObject* object, const char* name, const char* format,
                      Arguments... arguments) {
  Reference result = run_python(PyObject_CallMethod, object, name, format, arguments...);
  if (!result) PyErr_Clear();
  return result;
}

/// Hides what our callback calls from profilers and debuggers, as Python does inside a hook.
class HooksSuspended {
 public:
#if PY_VERSION_HEX >= 0x030B0000
  HooksSuspended() { PyThreadState_EnterTracing(thread_); }
  ~HooksSuspended() { PyThreadState_LeaveTracing(thread_); }
#else
  HooksSuspended() {
    ++thread_->tracing;
    thread_->cframe->use_tracing = 0;
  }
  ~HooksSuspended() {
    const bool has_hook = thread_->c_profilefunc != nullptr || thread_->c_tracefunc != nullptr;
    thread_->cframe->use_tracing = --thread_->tracing == 0 && has_hook;
  }
#endif
  HooksSuspended(const HooksSuspended&) = delete;
  HooksSuspended& operator=(const HooksSuspended&) = delete;

 private:
  PyThreadState* thread_ = PyThreadState_Get();
};

/// Switches hooks back on inside a hook, while it lives.
class HooksResumed {
 public:
#if PY_VERSION_HEX >= 0x030B0000
  HooksResumed() { PyThreadState_LeaveTracing(thread_); }
  ~HooksResumed() { PyThreadState_EnterTracing(thread_); }
#else
  HooksResumed() {
    --thread_->tracing;
    thread_->cframe->use_tracing = 1;
  }
  ~HooksResumed() {
    ++thread_->tracing;
    thread_->cframe->use_tracing = 0;
  }
#endif
  HooksResumed(const HooksResumed&) = delete;
  HooksResumed& operator=(const HooksResumed&) = delete;

 private:
  PyThreadState* thread_ = PyThreadState_Get();
};

/// Whether the current exception is meant for the job: an exit, or what a signal handler raised.
bool is_for_the_job();
/// Clears the current exception, and describes it.
std::string take_error();

}  // namespace tracewick::cpython
