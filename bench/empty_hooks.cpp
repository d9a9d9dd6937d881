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

extern "C" void hook_profile() {
  PyEval_SetProfile([](PyObject*, PyFrameObject*, int, PyObject*) { return 0; }, nullptr);
}

/// A built-in function whose entry point is replaced, so that not even its wrapper runs.
extern "C" PyObject* empty_callback() {
  static PyMethodDef definition{"empty", [](PyObject*, PyObject*) { Py_RETURN_NONE; }, METH_O, ""};
  PyObject* const function = PyCFunction_New(&definition, nullptr);
  reinterpret_cast<PyCFunctionObject*>(function)->vectorcall =
      [](PyObject*, PyObject* const*, size_t, PyObject*) { Py_RETURN_NONE; };
  return function;
}
