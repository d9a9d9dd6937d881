// The floor: hooks that do nothing, installed the cheapest way there is. Built by bench/tools.py.

#include <Python.h>

#ifdef WITH_TORCH
#include <ATen/record_function.h>

extern "C" void hook_operators() {
  at::addGlobalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) { return std::unique_ptr<at::ObserverContext>(); },
      [](const at::RecordFunction&, at::ObserverContext*) {}));
}
#endif

namespace {

/// The least that any tracer must add: one read of the cheapest clock.
template <bool kReadsClock>
void on_event() {
  if constexpr (kReadsClock) {
#ifdef __x86_64__
    __builtin_ia32_rdtsc();
#else
    asm volatile("mrs xzr, cntvct_el0");
#endif
  }
}

template <bool kReadsClock>
int on_profile(PyObject*, PyFrameObject*, int, PyObject*) {
  on_event<kReadsClock>();
  return 0;
}

template <bool kReadsClock>
PyObject* on_monitored(PyObject*, PyObject* const*, size_t, PyObject*) {
  on_event<kReadsClock>();
  Py_RETURN_NONE;
}

}  // namespace

extern "C" void hook_profile(int reads_clock) {
  PyEval_SetProfile(reads_clock ? on_profile<true> : on_profile<false>, nullptr);
}

/// A built-in function whose entry point is replaced, so that not even its wrapper runs.
extern "C" PyObject* empty_callback(int reads_clock) {
  static PyMethodDef definition{"empty", [](PyObject*, PyObject*) { Py_RETURN_NONE; }, METH_O, ""};
  PyObject* const function = PyCFunction_New(&definition, nullptr);
  reinterpret_cast<PyCFunctionObject*>(function)->vectorcall =
      reads_clock ? on_monitored<true> : on_monitored<false>;
  return function;
}
