#include <Python.h>

#if PY_VERSION_HEX < 0x030C0000

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <utility>

#include "recorder/budgeting.hpp"
#include "sources/cpython/c_calls.hpp"
#include "sources/cpython/call_cost.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/frame_evaluator.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/pausing.hpp"
#include "sources/cpython/traps.hpp"
#include "sources/cpython/watches.hpp"

namespace tracewick::cpython {
namespace {

bool installed = false;
bool with_c_calls = false;
bool asking_for_threads = false;
PyInterpreterState* interpreter = nullptr;
std::uint64_t newest_thread = 0;

int on_event(PyObject* self, PyFrameObject* frame, int event, PyObject* argument);
Py_tracefunc our_hook = on_event;

/// What `our_hook` is without a budget.
Py_tracefunc inner_hook = on_event;
/// Whether `follow_budget` has given all threads the hook since it was last unwanted.
bool is_hook_wanted = true;
/// Counts the times that `pace_hooks` has asked all threads to report their recording cost.
std::uint64_t inquiries = 0;
thread_local std::uint64_t answered_inquiries = 0;
/// Counts the times that the job was found to have taken a thread's hook.
std::uint64_t displacements = 0;
thread_local std::uint64_t known_displacements = 0;
/// The recording in which the thread leaves out its calls, or 0.
thread_local std::uint32_t epoch_without_calls = 0;

bool leaves_calls_out() { return epoch_without_calls != 0 && epoch_without_calls == tw_epoch(); }

int on_trace(PyObject* self, PyFrameObject* frame, int event, PyObject* argument);

/// Avoids `_PyEval_SetProfile`, which raises its errors in `thread` and runs the job's audit hooks.
/// Those can give up the GIL and let `thread` end.
void set_hook(PyThreadState* thread, Py_tracefunc hook) {
  if (thread->c_tracefunc == on_trace) thread->c_tracefunc = nullptr;
  thread->c_profilefunc = hook;
  // With no object, sys.getprofile() stays None, as in an untraced job. If there is one, it is
  // `take_thread`, which is never freed.
  Py_CLEAR(thread->c_profileobj);
#if PY_VERSION_HEX >= 0x030B0000
  PyThreadState_EnterTracing(thread);  // Leaving makes the interpreter look at the hooks again.
  PyThreadState_LeaveTracing(thread);
#else
  thread->cframe->use_tracing = hook != nullptr || thread->c_tracefunc != nullptr;
#endif
}

/// Python lists the newest threads first. A thread that has another profiler's hook keeps it.
void hook_threads_after(std::uint64_t id) {
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter);
       thread != nullptr && thread->id > id; thread = PyThreadState_Next(thread)) {
#if PY_VERSION_HEX >= 0x030B0000
    if (thread->_initialized == 0) return;  // A native thread is filling it in, without the GIL.
#endif
    if (thread->c_profilefunc == nullptr) set_hook(thread, our_hook);
    if (thread->id > newest_thread) newest_thread = thread->id;
  }
}

void hook_if_new(PyThreadState* thread) {
  if (thread->id > newest_thread) hook_threads_after(newest_thread);
}

void renew_hooks(Py_tracefunc hook) {
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter); thread != nullptr;
       thread = PyThreadState_Next(thread)) {
    if (thread->c_profilefunc == our_hook) set_hook(thread, hook);
  }
}

bool is_passed_over(PyFrameObject* frame) {
  return is_paused() && plain_name(code_of(frame)) != nullptr;
}

/// If a recursion is about to overflow the C stack, removes the thread's hook and returns true.
bool gives_way_to_recursion() {
  PyThreadState* const thread = PyThreadState_Get();
  if (!frame_evaluator::is_too_deep_for_a_hook(thread)) return false;
  tw_count_loss("stack_too_deep", 1);
  tw_forget_stack();
  set_hook(thread, nullptr);
  return true;
}

int answer(Outcome outcome) {
  if (outcome == Outcome::kUnwanted) follow_pause();
  return outcome == Outcome::kRaised ? -1 : 0;
}

int on_event(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* argument) {
  switch (event) {
    case PyTrace_CALL:
      if (gives_way_to_recursion()) return 0;
      return is_passed_over(frame)
                 ? 0
                 : answer(calibrate_if_wanted(enter_frame(code_of(frame)), code_of(frame)));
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

int on_event_with_extras(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  if (event != PyTrace_CALL && event != PyTrace_RETURN)
    return on_event(self, frame, event, argument);
  if (event == PyTrace_CALL && gives_way_to_recursion()) return 0;
  // Only the trace hook sees exceptions. If a debugger has set one, it stays.
  if (PyThreadState* const thread = PyThreadState_Get();
      extras().exceptions && thread->c_tracefunc == nullptr) {
    thread->c_tracefunc = on_trace;
  }
  if (is_passed_over(frame)) return 0;
  if (event == PyTrace_CALL) {
    const Beginning how = is_resuming(frame) ? Beginning::kResumption : Beginning::kCall;
    return answer(calibrate_if_wanted(enter_with_extras(code_of(frame), how), code_of(frame)));
  }
  const Ending how = is_yielding(frame) ? Ending::kYield : Ending::kReturn;
  return answer(
      leave_with_extras(code_of(frame), argument == nullptr ? Ending::kException : how, argument));
}

/// The profile hook cannot switch events off, so this returns early for unwatched code.
int on_event_for_watches(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  if (event != PyTrace_CALL && event != PyTrace_RETURN)
    return on_event(self, frame, event, argument);
  if (event == PyTrace_CALL && gives_way_to_recursion()) return 0;
  return plain_name(code_of(frame)) != nullptr ? 0
                                               : on_event_with_extras(self, frame, event, argument);
}

bool is_trapped_call(const void* key) {
  const PyCodeObject* const code = watched_code(key);
  return code != nullptr && traps::is_set(code);
}

/// Brings the calling thread's events into line with the budget.
void switch_thread(bool is_starting) {
  if (tw_wants_calls() != leaves_calls_out()) [[likely]] {
    return;
  }
  if (leaves_calls_out()) {
    epoch_without_calls = 0;
    tw_take_calls_in();
    follow_budget();
  } else if (traps::refresh()) {
    epoch_without_calls = tw_epoch();
    is_hook_wanted = false;
    tw_leave_calls_out(is_trapped_call);
  }
  is_starting ? tw_find_callers() : adopt_running_frames();
}

void on_trap(PyThreadState* thread, bool is_in_trap) {
  if (!installed || thread->interp != interpreter || is_folded()) return;
  if (is_in_trap && thread->c_profilefunc == nullptr) set_hook(thread, our_hook);
  if (!is_in_trap && thread->c_profilefunc == our_hook && leaves_calls_out() && !tw_wants_calls())
    set_hook(thread, nullptr);
}

int on_event_within_budget(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  PyThreadState* const thread = PyThreadState_Get();
  if (is_folded()) {
    set_hook(thread, nullptr);
    return 0;
  }
  if (std::exchange(known_displacements, displacements) != displacements) tw_forget_stack();
  switch_thread(event == PyTrace_CALL);
  PyCodeObject* const code = code_of(frame);
  const bool is_of_frame = event == PyTrace_CALL || event == PyTrace_RETURN;
  const Watch* const watch = is_of_frame && plain_name(code) == nullptr ? watch_of(code) : nullptr;
  const bool is_needed = watch != nullptr && !watch->is_spent();
  if (watch != nullptr && event == PyTrace_CALL) traps::enter(code, !is_needed);
  if (!leaves_calls_out()) return inner_hook(self, frame, event, argument);

  int result = 0;
  if (is_needed && traps::is_in_trap(thread)) {
    result = inner_hook(self, frame, event, argument);
  } else if (watch != nullptr && !is_needed && event == PyTrace_CALL) {
    result = answer(enter_unrecorded(code));
  }
  on_trap(thread, traps::is_in_trap(thread));
  return result;
}

int on_trace(PyObject* /*self*/, PyFrameObject* frame, int event, PyObject* argument) {
  if (event == PyTrace_EXCEPTION && extras().exceptions && !is_paused() && !leaves_calls_out())
    note_exception(code_of(frame), PyTuple_GET_ITEM(argument, 1), PyTuple_GET_ITEM(argument, 2));
  if (event != PyTrace_LINE || std::exchange(answered_inquiries, inquiries) == inquiries) return 0;
  PyThreadState* const thread = PyThreadState_Get();
  if (!extras().exceptions) thread->c_tracefunc = nullptr;
  if (thread->c_profilefunc != on_event_within_budget) return 0;
  tw_report_spending();
  switch_thread(false);
  on_trap(thread, traps::is_in_trap(thread));
  return 0;
}

int hook_free_threads(void* /*unused*/) {
  if (installed) hook_threads_after(0);
  return 0;
}

PyObject* take_thread(PyObject* /*self*/, PyObject* /*arguments*/) {
  set_hook(PyThreadState_Get(), installed ? our_hook : nullptr);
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

/// A thread has one profile hook. We yield it when the job sets its own, and retake it once free.
int on_audit(const char* event, PyObject* /*arguments*/, void* /*unused*/) {
  if (!installed || our_hook != inner_hook || std::strcmp(event, "sys.setprofile") != 0) return 0;
  if (PyThreadState_Get()->c_profilefunc == our_hook) {
    if (!asking_for_threads) tw_count_loss("python_hook_displaced", 1);
    tw_forget_stack();
  }
  if (!asking_for_threads) Py_AddPendingCall(hook_free_threads, nullptr);
  return 0;
}

}  // namespace

bool install_hooks(bool c_calls, bool with_extras) {
  // The job's audit hooks are asked once, for all threads.
  if (!installed && PySys_Audit("sys.setprofile", nullptr) != 0) return false;
  // An audit hook slows `id` and much else for good, so under a budget `pace_hooks` replaces it.
  static bool auditing = false;
  if (!tw_has_budget() && !std::exchange(auditing, true) &&
      PySys_AddAuditHook(on_audit, nullptr) != 0)
    return false;
  interpreter = PyInterpreterState_Get();
  with_c_calls = c_calls;
  inner_hook = on_event;
  if (with_extras)
    inner_hook = extras().need_any_frame() ? on_event_with_extras : on_event_for_watches;
  our_hook = tw_has_budget() ? on_event_within_budget : inner_hook;
  if (our_hook != inner_hook) traps::install(on_trap);
  if (our_hook == inner_hook && !c_calls && inner_hook != on_event_with_extras) {
    frame_evaluator::attach(
        {our_hook, inner_hook == on_event, hook_if_new, [] { renew_hooks(our_hook); }});
  }
  installed = true;
  hook_threads_after(0);
  if (PyThreadState_Get()->c_profilefunc != our_hook) tw_count_loss("python_hook_displaced", 1);
  return true;
}

void set_thread_folded(bool folded) {
  ask_for_new_threads(detail::folded_threads != 0);
  PyThreadState* const thread = PyThreadState_Get();
  if (installed && thread->c_profilefunc == (folded ? our_hook : nullptr)) {
    set_hook(thread, folded ? nullptr : our_hook);
  }
}

bool is_thread_hooked() { return PyThreadState_Get()->c_profilefunc == our_hook; }

bool has_other_hooks() {
  const Py_tracefunc tracer = PyThreadState_Get()->c_tracefunc;
  return !is_thread_hooked() || (tracer != nullptr && tracer != on_trace);
}

void restart_hooks() {
  is_hook_wanted = false;
  follow_budget();
}

void follow_budget() {
  if (!installed || our_hook == inner_hook) return;
  const bool is_wanted = tw_wants_calls();
  if (!std::exchange(is_hook_wanted, is_wanted) && is_wanted) hook_threads_after(0);
}

/// A loop without calls causes no profile event, so the budget would not see its cost. This sets a
/// trace function on each hooked thread, which reports the cost at the next line.
double pace_hooks() {
  using Seconds = std::chrono::duration<double>;
  constexpr Seconds kShortestPause{0.002};
  constexpr Seconds kLongestPause{0.05};
  static Seconds pause = kShortestPause;
  if (!installed || our_hook == inner_hook || tw_epoch() == 0) return 0;
  traps::refresh();
  const bool was_wanted = is_hook_wanted;
  tw_report_spending();
  follow_budget();
  ++inquiries;
  bool is_displaced = false;
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(interpreter); thread != nullptr;
       thread = PyThreadState_Next(thread)) {
    if (thread->c_profilefunc == our_hook && thread->c_tracefunc == nullptr)
      thread->c_tracefunc = on_trace;
    const bool should_have_it = is_hook_wanted && thread->id <= newest_thread;
    is_displaced = is_displaced || (thread->c_profilefunc != our_hook &&
                                    (should_have_it || thread->c_profilefunc != nullptr));
  }
  static bool was_displaced = false;
  is_displaced = is_displaced && detail::folded_threads == 0;
  if (is_displaced && !was_displaced) {
    tw_count_loss("python_hook_displaced", 1);
    ++displacements;
  }
  was_displaced = is_displaced;
  if (is_displaced) restart_hooks();
  pause = is_hook_wanted && !was_wanted ? kShortestPause : std::min(2 * pause, kLongestPause);
  return pause.count();
}

bool remove_hooks() {
  if (!std::exchange(installed, false)) return true;
  frame_evaluator::detach();
  renew_hooks(nullptr);
  traps::remove();
  return true;
}

}  // namespace tracewick::cpython

#endif
