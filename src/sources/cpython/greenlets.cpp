#include "sources/cpython/greenlets.hpp"

#include <atomic>
#include <cstddef>
#include <new>
#include <unordered_map>
#include <utility>

#include "recorder/api.h"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/folding.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

/// What we use of greenlet. We call the base class directly, since gevent overrides much.
struct GreenletLibrary {
  PyTypeObject* type;
  PyObject* parent;  ///< The descriptor.
  PyObject* getcurrent;
};
/// Never destroyed.
std::atomic<const GreenletLibrary*> greenlet_library = nullptr;
Interception greenlet_settrace;
Interception greenlet_gettrace;

/// The addresses are only compared.
struct ThreadGreenlets {
  std::uint32_t epoch = 0;  ///< The recording for which the thread has been set up.
  const PyObject* main = nullptr;
  const PyObject* current = nullptr;
  const PyObject* inside_hook = nullptr;  ///< The greenlet that is suspended in any tool's hook.
  GreenletLocals locals;
};
thread_local ThreadGreenlets thread_greenlets;

struct SuspendedGreenlet {
  GreenletLocals locals;
  std::uint32_t fold = 0;
};
thread_local std::unordered_map<const PyObject*, SuspendedGreenlet> suspended_greenlets;

void switch_greenlet(PyObject* from, const PyObject* to) noexcept {
  const bool goes_on = greenlet_library.load()->type->tp_as_number->nb_bool(from) == 1;
  const auto found = suspended_greenlets.extract(to);
  const SuspendedGreenlet resumed = found ? found.mapped() : SuspendedGreenlet{};
  const SuspendedGreenlet left{std::exchange(thread_greenlets.locals, resumed.locals),
                               exchange_fold(resumed.fold)};
  thread_greenlets.current = to;
  tw_switch_stack(goes_on ? from : nullptr, to);
  try {
    if (goes_on) suspended_greenlets.insert_or_assign(from, left);
  } catch (const std::bad_alloc&) {
    tw_count_loss("no_space", 1);
  }
}

/// While one greenlet waits inside a hook, as at a debugger's prompt, Python reports no calls of
/// the others.
bool runs_unseen(const PyObject* from, const PyObject* to) {
  const PyObject*& inside_hook = thread_greenlets.inside_hook;
  // greenlet itself adds 1 to `tracing` while its trace function runs.
  if (PyThreadState_Get()->tracing <= 1 || to == inside_hook) {
    inside_hook = nullptr;
  } else if (inside_hook == nullptr) {
    inside_hook = from;
  }
  return inside_hook != nullptr;
}

/// Our trace function. It calls the job's, if there is one.
struct SwitchTracer {
  PyObject base;
  vectorcallfunc handler;
  PyObject* jobs_function;  ///< Or None.
  bool has_raised;
};

SwitchTracer& as_tracer(PyObject* object) { return *reinterpret_cast<SwitchTracer*>(object); }

Reference set_trace_function(PyObject* jobs_function);

/// The arguments are the event's name and `(origin, target)`. The target is running already.
PyObject* on_switch(PyObject* self, PyObject* const* arguments, std::size_t count,
                    PyObject* keywords) {
  SwitchTracer& tracer = as_tracer(self);
  if (tw_epoch() != 0) {
    PyObject* const from = PyTuple_GET_ITEM(arguments[1], 0);
    const PyObject* const to = PyTuple_GET_ITEM(arguments[1], 1);
    switch_greenlet(from, to);
    if (runs_unseen(from, to)) {
      tw_switch_stack(nullptr, nullptr);  // The recorded stack is about to be out of date.
      tw_count_loss("greenlets_unseen", 1);
    } else if (is_thread_hooked() && !is_folded()) {
      adopt_running_frames();
    }
  } else if (!set_trace_function(tracer.jobs_function)) {
    PyErr_Clear();
  }
  if (tracer.jobs_function == Py_None) Py_RETURN_NONE;
  PyObject* const result = PyObject_Vectorcall(tracer.jobs_function, arguments, count, keywords);
  if (result == nullptr) tracer.has_raised = true;
  return result;
}

void free_tracer(PyObject* self) {
  // greenlet removes a trace function that raises. The job's function raised, so reinstall ours.
  if (as_tracer(self).has_raised && tw_epoch() != 0) {
    PyObject* type = nullptr;
    PyObject* error = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &error, &traceback);
    set_trace_function(Py_None);
    PyErr_Restore(type, error, traceback);
  }
  Py_DECREF(as_tracer(self).jobs_function);
  PyObject_Free(self);
}

/// A type of its own, since a built-in function's recursion check could raise in the job.
PyTypeObject& tracer_type() {
  static PyTypeObject type = [] {
    PyTypeObject fields{PyVarObject_HEAD_INIT(nullptr, 0)};
    fields.tp_name = "tracewick.SwitchTracer";
    fields.tp_basicsize = sizeof(SwitchTracer);
    fields.tp_dealloc = free_tracer;
    fields.tp_vectorcall_offset = offsetof(SwitchTracer, handler);
    fields.tp_call = PyVectorcall_Call;
    fields.tp_flags = Py_TPFLAGS_HAVE_VECTORCALL;
    return fields;
  }();
  return type;
}

bool is_tracer(const Reference& function) {
  return function && Py_IS_TYPE(function.get(), &tracer_type());
}

Reference make_tracer(PyObject* jobs_function) {
  SwitchTracer* const tracer = PyObject_New(SwitchTracer, &tracer_type());
  if (tracer != nullptr) *tracer = {tracer->base, on_switch, Py_NewRef(jobs_function), false};
  return own(tracer);
}

Reference without_tracer(Reference function) {
  if (!is_tracer(function)) return function;
  return own(Py_NewRef(as_tracer(function.get()).jobs_function));
}

/// Returns the job's previous trace function, or null with an exception set.
Reference set_trace_function(PyObject* jobs_function) {
  const Reference function =
      tw_epoch() != 0 ? make_tracer(jobs_function) : own(Py_NewRef(jobs_function));
  PyObject* const argument = function.get();
  return function ? without_tracer(greenlet_settrace.pass_on(&argument, 1, nullptr)) : nullptr;
}

PyObject* settrace_for_the_job(PyObject* /*function*/, PyObject* const* arguments,
                               std::size_t count, PyObject* keywords) {
  if (PyVectorcall_NARGS(count) == 1 && keywords == nullptr) {
    return set_trace_function(arguments[0]).release();
  }
  return greenlet_settrace.pass_on(arguments, count, keywords)
      .release();  // greenlet raises the error for bad arguments.
}

PyObject* gettrace_for_the_job(PyObject* /*function*/, PyObject* const* arguments,
                               std::size_t count, PyObject* keywords) {
  return without_tracer(greenlet_gettrace.pass_on(arguments, count, keywords)).release();
}

/// Null, with an exception set, on failure.
Reference main_greenlet_of(PyObject* greenlet) {
  PyObject* const descriptor = greenlet_library.load()->parent;
  for (Reference child(Py_NewRef(greenlet)); child;) {
    Reference parent(Py_TYPE(descriptor)->tp_descr_get(descriptor, child.get(), nullptr));
    if (parent.get() == Py_None) return child;
    child = std::move(parent);
  }
  return nullptr;
}

bool set_up_greenlet_thread() {
  const Reference current = run_python(PyObject_CallNoArgs, greenlet_library.load()->getcurrent);
  const Reference main = current ? main_greenlet_of(current.get()) : nullptr;
  const Reference function = main ? greenlet_gettrace.pass_on(nullptr, 0, nullptr) : nullptr;
  if (!function) return false;
  thread_greenlets.main = main.get();
  thread_greenlets.current = current.get();
  if (is_tracer(function)) return true;
  suspended_greenlets.clear();
  // A stack that the thread already has was recorded before another thread imported greenlet.
  if (current != main) switch_greenlet(main.get(), current.get());
  return set_trace_function(function.get()) != nullptr;
}

bool load_greenlet_library(PyObject* module) {
  Reference getcurrent = attribute(module, "getcurrent");
  Reference type = attribute(module, "greenlet");
  Reference parent = attribute(type.get(), "parent");
  if (PyType_Ready(&tracer_type()) != 0) return false;
  if (!getcurrent || !parent || !Py_IS_TYPE(parent.get(), &PyGetSetDescr_Type) ||
      !greenlet_gettrace.install(module, "gettrace", gettrace_for_the_job) ||
      !greenlet_settrace.install(module, "settrace", settrace_for_the_job)) {
    PyErr_SetString(PyExc_TypeError, "this release of greenlet is not known");
    return false;
  }
  greenlet_library = new GreenletLibrary{.type = reinterpret_cast<PyTypeObject*>(type.release()),
                                         .parent = parent.release(),
                                         .getcurrent = getcurrent.release()};
  return true;
}

}  // namespace

bool follow_greenlets(PyObject* module) {
  if (greenlet_library == nullptr && !load_greenlet_library(module)) return false;
  tw_set_thread_setup(follow_greenlets_on_thread);
  follow_greenlets_on_thread();
  return true;
}

void follow_greenlets_on_thread() noexcept {
  const std::uint32_t epoch = tw_epoch();
  if (greenlet_library == nullptr || epoch == 0) return;
  if (std::exchange(thread_greenlets.epoch, epoch) == epoch || set_up_greenlet_thread()) return;
  PyErr_Clear();
  tw_source_failed("the greenlets of a thread share one stack", "greenlet refused to trace it");
}

bool is_in_main_greenlet() { return thread_greenlets.current == thread_greenlets.main; }

GreenletLocals& greenlet_locals() { return thread_greenlets.locals; }

}  // namespace tracewick::cpython
