#include "sources/cpython/launches.hpp"

#include <array>
#include <atomic>
#include <cstddef>
#include <new>
#include <utility>

#include "recorder/api.h"
#include "sources/cpython/interception.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

/// Never released: another thread may be calling it.
std::atomic<PyObject*> launch_callback = nullptr;

struct Launcher {
  const char* module;
  const char* name;
  bool reports_result;
};

constexpr auto kLaunchers = std::to_array<Launcher>({
    {"posix", "execv", false},
    {"posix", "execve", false},
    {"posix", "system", false},
    {"posix", "posix_spawn", true},
    {"posix", "posix_spawnp", true},
    {"posix", "waitpid", true},
    {"sys", "exit", false},
});
std::array<Interception, kLaunchers.size()> launch_interceptions;

struct LaunchCall {
  PyObject* const* arguments;
  Py_ssize_t count;
  PyObject* keywords;
};

/// Null, with an exception set, on failure.
Reference run_launch_callback(PyObject* callback, const char* name, LaunchCall call,
                              PyObject* result) {
  const Reference positional(PyTuple_New(call.count));
  const Reference named(PyDict_New());
  if (!positional || !named) return nullptr;
  for (Py_ssize_t at = 0; at < call.count; ++at) {
    PyTuple_SET_ITEM(positional.get(), at, Py_NewRef(call.arguments[at]));
  }
  for (Py_ssize_t at = 0; call.keywords != nullptr && at < PyTuple_GET_SIZE(call.keywords); ++at) {
    PyObject* const key = PyTuple_GET_ITEM(call.keywords, at);
    if (PyDict_SetItem(named.get(), key, call.arguments[call.count + at]) != 0) return nullptr;
  }
  return run_python(PyObject_CallFunction, callback, "sOOO", name, positional.get(), named.get(),
                    result);
}

/// False with an exception set if one must reach the job, like KeyboardInterrupt.
bool report_launch(const char* name, LaunchCall call, PyObject* result) noexcept try {
  PyObject* const callback = launch_callback;
  if (callback == nullptr || tw_epoch() == 0) return true;
  const HooksSuspended suspended;
  if (run_launch_callback(callback, name, call, result)) return true;
  if (is_for_the_job()) return false;
  launch_callback = nullptr;
  tw_source_failed("the hook on the starting of programs failed and is now off",
                   take_error().c_str());
  return true;
} catch (const std::bad_alloc&) {
  return true;
}

template <std::size_t kIndex>
PyObject* launch(PyObject* /*function*/, PyObject* const* arguments, std::size_t count,
                 PyObject* keywords) {
  constexpr Launcher kLauncher = kLaunchers[kIndex];
  const LaunchCall call{arguments, PyVectorcall_NARGS(count), keywords};
  if (!kLauncher.reports_result && !report_launch(kLauncher.name, call, Py_None)) return nullptr;
  Reference result = launch_interceptions[kIndex].pass_on(arguments, count, keywords);
  if (kLauncher.reports_result && result && !report_launch(kLauncher.name, call, result.get())) {
    return nullptr;
  }
  return result.release();
}

}  // namespace

void set_launch_callback(Reference callback) {
  launch_callback = callback.release();
  [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    (launch_interceptions[kIndices].install(loaded_module(kLaunchers[kIndices].module).get(),
                                            kLaunchers[kIndices].name, launch<kIndices>),
     ...);
  }(std::make_index_sequence<kLaunchers.size()>());
}

}  // namespace tracewick::cpython
