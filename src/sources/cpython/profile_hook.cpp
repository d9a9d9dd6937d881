#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

#include <cstdint>
#include <cstring>
#include <utility>

#include "sources/cpython/c_calls.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/pausing.hpp"

namespace tracewick::cpython {
namespace {

bool installed = false;
bool with_c_calls = false;
bool changing_hook = false;
bool asking_for_threads = false;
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

bool is_passed_over(PyFrameObject* frame) { return is_paused() && is_plain(code_of(frame)); }

int answer(Outcome outcome) {
  if (outcome == Outcome::kUnwanted) follow_pause();
  return outcome == Outcome::kRaised ? -1 : 0;
}

int on_event(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* argument) {
  switch (event) {
    case PyTrace_CALL:
      return is_passed_over(frame) ? 0 : answer(enter_frame(code_of(frame)));
    case PyTrace_RETURN:
      return is_passed_over(frame) ? 0 : answer(leave_frame(code_of(frame), argument == nullptr));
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

PyObject* take_thread(PyObject* /*self*/, PyObject* /*arguments*/) {
  set_hook(PyThreadState_Get(), installed ? on_event : nullptr);
  Py_RETURN_NONE;
}

/// A folded thread has no hook with which to notice the threads that it starts, so meanwhile
/// `threading` is asked to hand them over.
void ask_for_new_threads(bool wanted) {
  static PyMethodDef definition{"take_thread", take_thread, METH_VARARGS};
  static PyObject* const kTaker = PyCFunction_New(&definition, nullptr);
  PyObject* const threading = PyDict_GetItemString(PyImport_GetModuleDict(), "threading");
  if (kTaker == nullptr || threading == nullptr) return PyErr_Clear();
  if (attribute(threading, "_profile_hook").get() != (wanted ? Py_None : kTaker)) return;
  if (PyObject_SetAttrString(threading, "_profile_hook", wanted ? kTaker : Py_None) != 0)
    PyErr_Clear();
  asking_for_threads = wanted;
}

/// A thread has one profile hook. When the job takes it, step aside; when it is free, return.
int on_audit(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (!installed || changing_hook || std::strcmp(event, "sys.setprofile") != 0) return 0;
  if (PyThreadState_Get()->c_profilefunc == on_event) {
    if (!asking_for_threads) tw_count_loss("python_hook_displaced", 1);
    tw_forget_stack();
  }
  if (!asking_for_threads) Py_AddPendingCall(hook_free_threads, nullptr);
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
  ask_for_new_threads(detail::folded_threads != 0);
  PyThreadState* const thread = PyThreadState_Get();
  if (installed && thread->c_profilefunc == (folded ? on_event : nullptr)) {
    set_hook(thread, folded ? nullptr : on_event);
  }
}

void restart_hooks() {}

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
