#include <Python.h>

#if PY_VERSION_HEX >= 0x030C0000

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "sources/cpython/c_calls.hpp"
#include "sources/cpython/call_cost.hpp"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/extras.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/pausing.hpp"

namespace tracewick::cpython {
namespace {

/// Debuggers, coverage, profilers and optimisers have agreed on 0, 1, 2 and 5.
constexpr std::array kToolIds = {4, 3, 2};

int tool_id = -1;
PyObject* disable = nullptr;
bool installed_before = false;

PyCodeObject* code_in(PyObject* const* arguments) {
  return reinterpret_cast<PyCodeObject*>(arguments[0]);
}

/// Python refuses to switch off the events that exceptions cause.
template <bool kMayDisable>
PyObject* answer(Outcome outcome) {
  if (outcome == Outcome::kDone) [[likely]] {
    Py_RETURN_NONE;
  }
  if (outcome == Outcome::kRaised) return nullptr;
  // If a pause has just ended, the code is wanted after all.
  return Py_NewRef(kMayDisable && !follow_pause() ? disable : Py_None);
}

template <bool kByException>
[[gnu::noinline, gnu::flatten]] PyObject* on_any_enter(PyCodeObject* code) {
  return answer<!kByException>(calibrate_if_wanted(enter_frame(code), code));
}

template <bool kByException>
[[gnu::noinline, gnu::flatten]] PyObject* on_any_leave(PyCodeObject* code) {
  return answer<!kByException>(leave_frame(code, kByException));
}

// These two make only tail calls, so they need no stack frame.
template <bool kByException>
[[gnu::flatten]] PyObject* on_enter(PyObject* /*self*/, PyObject* const* arguments,
                                    std::size_t /*count*/, PyObject* /*keywords*/) {
  if (try_enter_frame(code_in(arguments))) [[likely]] {
    Py_RETURN_NONE;
  }
  return on_any_enter<kByException>(code_in(arguments));
}

template <bool kByException>
[[gnu::flatten]] PyObject* on_leave(PyObject* /*self*/, PyObject* const* arguments,
                                    std::size_t /*count*/, PyObject* /*keywords*/) {
  if (try_leave_frame(code_in(arguments))) [[likely]] {
    Py_RETURN_NONE;
  }
  return on_any_leave<kByException>(code_in(arguments));
}

template <Beginning kHow, bool kByException = false>
PyObject* on_enter_with_extras(PyObject* /*self*/, PyObject* const* arguments,
                               std::size_t /*count*/, PyObject* /*keywords*/) {
  PyCodeObject* const code = code_in(arguments);
  return answer<!kByException>(calibrate_if_wanted(enter_with_extras(code, kHow), code));
}

template <Ending kHow>
PyObject* on_leave_with_extras(PyObject* /*self*/, PyObject* const* arguments,
                               std::size_t /*count*/, PyObject* /*keywords*/) {
  return answer<kHow != Ending::kException>(
      leave_with_extras(code_in(arguments), kHow, arguments[2]));
}

PyObject* on_raise(PyObject* /*self*/, PyObject* const* arguments, std::size_t /*count*/,
                   PyObject* /*keywords*/) {
  if (PyExceptionInstance_Check(arguments[2])) {
    note_exception(code_in(arguments), arguments[2],
                   own(PyException_GetTraceback(arguments[2])).get());
  }
  Py_RETURN_NONE;
}

PyObject* on_call(PyObject* /*self*/, PyObject* const* arguments, std::size_t /*count*/,
                  PyObject* /*keywords*/) {
  if (PyFunction_Check(arguments[2])) Py_RETURN_NONE;
  if (is_folded()) return answer<true>(detail::pass_over(code_in(arguments)));
  const bool is_wanted = is_recorded(code_in(arguments));
  if (is_wanted) enter_c_call(arguments[2]);
  return answer<true>(is_wanted ? Outcome::kDone : Outcome::kUnwanted);
}

PyObject* on_c_return(PyObject* /*self*/, PyObject* const* arguments, std::size_t /*count*/,
                      PyObject* /*keywords*/) {
  leave_c_call(arguments[2]);
  Py_RETURN_NONE;
}

enum class Need : std::uint8_t { kAlways, kCCalls, kExceptions };

struct Subscription {
  const char* event;
  vectorcallfunc handler;
  vectorcallfunc handler_with_extras = handler;
  Need need = Need::kAlways;
};

constexpr std::array kSubscriptions = {
    Subscription{"PY_START", on_enter<false>, on_enter_with_extras<Beginning::kCall>},
    Subscription{"PY_RESUME", on_enter<false>, on_enter_with_extras<Beginning::kResumption>},
    Subscription{"PY_THROW", on_enter<true>, on_enter_with_extras<Beginning::kResumption, true>},
    Subscription{"PY_RETURN", on_leave<false>, on_leave_with_extras<Ending::kReturn>},
    Subscription{"PY_YIELD", on_leave<false>, on_leave_with_extras<Ending::kYield>},
    Subscription{"PY_UNWIND", on_leave<true>, on_leave_with_extras<Ending::kException>},
    Subscription{.event = "RAISE", .handler = on_raise, .need = Need::kExceptions},
    Subscription{.event = "CALL", .handler = on_call, .need = Need::kCCalls},
    Subscription{.event = "C_RETURN", .handler = on_c_return, .need = Need::kCCalls},
    Subscription{.event = "C_RAISE", .handler = on_c_return, .need = Need::kCCalls},
};

/// The interpreter jumps straight to `handler`. A built-in function would add a recursion check,
/// which costs time and can raise RecursionError in a job that is near its limit.
struct Callback {
  PyObject base;
  vectorcallfunc handler;
};

Reference make_callback(vectorcallfunc handler) {
  static PyTypeObject type = [] {
    PyTypeObject fields{PyVarObject_HEAD_INIT(nullptr, 0)};
    fields.tp_name = "tracewick.Callback";
    fields.tp_basicsize = sizeof(Callback);
    fields.tp_vectorcall_offset = offsetof(Callback, handler);
    fields.tp_call = PyVectorcall_Call;
    fields.tp_flags = Py_TPFLAGS_HAVE_VECTORCALL;
    return fields;
  }();
  if (PyType_Ready(&type) != 0) return nullptr;
  Callback* const callback = PyObject_New(Callback, &type);
  if (callback != nullptr) callback->handler = handler;
  return own(callback);
}

template <typename... Arguments>
Reference call_monitoring(const char* function, const char* format, Arguments... arguments) {
  return own(PyObject_CallMethod(PySys_GetObject("monitoring"), function, format, arguments...));
}

bool claim_tool_id() {
  for (const int id : kToolIds) {
    PyErr_Clear();
    if (call_monitoring("use_tool_id", "is", id, "tracewick")) {
      tool_id = id;
      return true;
    }
  }
  return false;
}

}  // namespace

bool install_hooks(bool c_calls, bool with_extras) {
  if (!claim_tool_id()) return false;
  PyObject* const monitoring = PySys_GetObject("monitoring");
  if (disable == nullptr) disable = attribute(monitoring, "DISABLE").release();
  const Reference events = attribute(monitoring, "events");
  long wanted = 0;
  for (const Subscription& subscription : kSubscriptions) {
    if (subscription.need == Need::kCCalls && !c_calls) continue;
    if (subscription.need == Need::kExceptions && !(with_extras && extras().exceptions)) continue;
    const long event = PyLong_AsLong(attribute(events.get(), subscription.event).get());
    const Reference callback =
        make_callback(with_extras ? subscription.handler_with_extras : subscription.handler);
    if (!callback || !call_monitoring("register_callback", "ilO", tool_id, event, callback.get())) {
      return false;
    }
    wanted |= event;
  }
  // Code that an earlier recording's filters switched off would otherwise stay off.
  if (std::exchange(installed_before, true) && !call_monitoring("restart_events", nullptr)) {
    return false;
  }
  return call_monitoring("set_events", "il", tool_id, wanted) != nullptr;
}

void set_thread_folded(bool folded) {
  // The compiler's code was switched off as it ran, and some of it also runs compiled graphs.
  if (!folded && detail::folded_threads == 0) restart_hooks();
}

bool is_thread_hooked() { return tool_id >= 0; }

bool has_other_hooks() {
  constexpr int kTools = 6;
  const PyThreadState* const thread = PyThreadState_Get();
  if (thread->c_profilefunc != nullptr || thread->c_tracefunc != nullptr) return true;
  for (int id = 0; id < kTools; ++id) {
    if (id != tool_id && checked(call_monitoring("get_tool", "i", id).release()).get() != Py_None)
      return true;
  }
  return false;
}

void restart_hooks() {
  if (tool_id >= 0 && !call_monitoring("restart_events", nullptr)) PyErr_Clear();
}

void follow_budget() {}

double pace_hooks() { return 0; }

bool remove_hooks() {
  const int id = std::exchange(tool_id, -1);
  return id < 0 ||
         (call_monitoring("set_events", "ii", id, 0) && call_monitoring("free_tool_id", "i", id));
}

}  // namespace tracewick::cpython

#endif
