#pragma once

// The fallbacks for when the compiled adapter or native GPU capture is missing.

#include <nanobind/stl/string.h>

#include <atomic>
#include <utility>

#include "bindings/conversions.hpp"
#include "sources/cpython/frames.hpp"
#include "sources/cpython/running_python.hpp"
#include "sources/torch/prebuilt_operators.hpp"
#include "sources/torch/profiler_window.hpp"

namespace tracewick::bindings {

/// A callback for the frames of `__enter__` in one file. It calls `action` unless `self` is an
/// instance of `usual_class`, which is entered too often to check in Python.
inline nb::object unless_self_is(nb::type_object usual_class, nb::callable action) {
  return nb::cpp_function(
      [usual_class = std::move(usual_class), action = std::move(action)](nb::handle frame) {
        if (!PyFrame_Check(frame.ptr())) throw nb::type_error("a frame is needed");
        const cpython::Reference self =
            cpython::local_variable(reinterpret_cast<PyFrameObject*>(frame.ptr()), "self");
        if (!self) throw nb::key_error("self");
        if (!nb::isinstance(self.get(), usual_class)) action();
      });
}

/// Has the main thread call `action` between two bytecodes, like a signal handler. `action`
/// replaces any that is still pending, and is dropped if the main thread is inside a hook then.
inline void call_on_main_thread(nb::callable action) {
  static std::atomic<PyObject*> pending = nullptr;
  const auto run = [](void* /*unused*/) {
    const cpython::Reference callback(pending.exchange(nullptr));
    if (!callback || PyThreadState_Get()->tracing != 0 || tw_epoch() == 0) return 0;
    const cpython::HooksSuspended suspended;
    if (cpython::run_python(PyObject_CallNoArgs, callback.get())) return 0;
    if (cpython::is_for_the_job()) return -1;
    tw_source_failed("a window of torch.profiler was not closed", cpython::take_error().c_str());
    return 0;
  };
  const cpython::Reference earlier(pending.exchange(action.release().ptr()));
  if (!earlier && Py_AddPendingCall(run, nullptr) != 0) cpython::own(pending.exchange(nullptr));
}

inline void define_fallback(nb::module_& module) {
  module.def("attach_prebuilt_operators", torch::attach_prebuilt);
  module.def("detach_prebuilt_operators", torch::detach_prebuilt);
  static torch::ProfilerWindow window;
  module.def("open_window", [] { window.open(); });
  module.def("close_window", [] { window.close(); });
  module.def("record_window", [](const nb::list& events) { check(window.record(events.ptr())); });
  module.def("call_on_main_thread", call_on_main_thread);
  module.def("unless_self_is", unless_self_is);
}

}  // namespace tracewick::bindings
