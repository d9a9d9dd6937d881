#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

#include <cstdint>
#include <cstring>
#include <utility>

#include "sources/cpython/c_calls.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/hooks.hpp"

namespace tracewick::cpython {
namespace {

bool installed = false;
bool with_c_calls = false;
bool changing_hook = false;
PyInterpreterState* interpreter = nullptr;
std::uint64_t newest_thread = 0;

int on_event(PyObject* self, PyFrameObject* frame, int event, PyObject* argument);

void set_hook(PyThreadState* thread, Py_tracefunc hook) {
  changing_hook = true;
  // With no object, sys.getprofile() stays None, as in an untraced job.
  if (_PyEval_SetProfile(thread, hook, nullptr) != 0) PyErr_Clear();
  changing_hook = false;
}

/// The newest come first. A thread that another profiler holds is left to it.
void hook_threads_after(std::uint64_t id) {
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter);
       thread != nullptr && thread->id > id; thread = PyThreadState_Next(thread)) {
#if PY_VERSION_HEX >= 0x030B0000
    if (thread->_initialized == 0) return;  // A native thread is filling it in, without the GIL.
#endif
    if (thread->c_profilefunc == nullptr) set_hook(thread, on_event);
    if (thread->id > newest_thread) newest_thread = thread->id;
  }
}

int on_event(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* argument) {
  switch (event) {
    case PyTrace_CALL:
      return enter_frame(code_of(frame)) == Outcome::kRaised ? -1 : 0;
    case PyTrace_RETURN:
      return leave_frame(code_of(frame), argument == nullptr) == Outcome::kRaised ? -1 : 0;
    case PyTrace_C_CALL:
      if (with_c_calls && !is_folded() && is_recorded(code_of(frame))) enter_c_call(argument);
      return 0;
    default:
      if (with_c_calls) leave_c_call(argument);
      // Starting a thread is a C call, and the new thread cannot run before we give up the GIL.
      hook_threads_after(newest_thread);
      return 0;
  }
}

int hook_free_threads(void* /*unused*/) {
  if (installed) hook_threads_after(0);
  return 0;
}

int hook_new_threads(void* /*unused*/) {
  if (installed) hook_threads_after(newest_thread);
  return 0;
}

/// A thread has one profile hook. When the job takes it, step aside; when it is free, return.
int on_audit(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (!installed || changing_hook) return 0;
  // A thread without our hook, such as a folded one, cannot announce the threads that it starts.
  if (std::strcmp(event, "_thread.start_new_thread") == 0)
    Py_AddPendingCall(hook_new_threads, nullptr);
  if (std::strcmp(event, "sys.setprofile") != 0) return 0;
  if (PyThreadState_Get()->c_profilefunc == on_event) {
    tw_count_loss("python_hook_displaced", 1);
    tw_forget_stack();
  }
  Py_AddPendingCall(hook_free_threads, nullptr);
  return 0;
}

}  // namespace

bool install_hooks(bool c_calls) {
  static bool auditing = false;
  if (!std::exchange(auditing, true) && PySys_AddAuditHook(on_audit, nullptr) != 0) return false;
  interpreter = PyInterpreterState_Get();
  with_c_calls = c_calls;
  installed = true;
  hook_threads_after(0);
  if (PyThreadState_Get()->c_profilefunc != on_event) tw_count_loss("python_hook_displaced", 1);
  return true;
}

void set_thread_folded(bool folded) {
  PyThreadState* const thread = PyThreadState_Get();
  if (installed && thread->c_profilefunc == (folded ? on_event : nullptr)) {
    set_hook(thread, folded ? nullptr : on_event);
  }
}

bool remove_hooks() {
  if (!std::exchange(installed, false)) return true;
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter); thread != nullptr;
       thread = PyThreadState_Next(thread)) {
    if (thread->c_profilefunc == on_event) set_hook(thread, nullptr);
  }
  return true;
}

}  // namespace tracewick::cpython

#endif
