#include "sources/cpython/call_cost.hpp"

#include <algorithm>
#include <chrono>

#include "recorder/api.h"
#include "sources/cpython/calls.hpp"
#include "sources/cpython/running_python.hpp"

namespace tracewick::cpython {
namespace {

constexpr int kCalls = 100;
constexpr int kRounds = 12;
constexpr const char* kProgram = R"(
def nothing(): pass
def loop(calls):
    for _ in range(calls): nothing()
)";

}  // namespace

CallCost::CallCost() {
  const Reference names(PyDict_New());
  if (names && PyDict_SetItemString(names.get(), "__builtins__", PyEval_GetBuiltins()) == 0 &&
      own(PyRun_String(kProgram, Py_file_input, names.get(), names.get()))) {
    for (const char* const name : {"nothing", "loop"}) {
      PyObject* const code = PyFunction_GET_CODE(PyDict_GetItemString(names.get(), name));
      always_record(reinterpret_cast<PyCodeObject*>(code));
    }
    loop_.reset(Py_NewRef(PyDict_GetItemString(names.get(), "loop")));
    plain_ns_ = time_per_call();
  }
  PyErr_Clear();
}

void CallCost::measure_recorded() {
  if (!loop_) return;
  const auto measure = [](void* self) {
    CallCost& cost = *static_cast<CallCost*>(self);
    tw_note_cost(TW_PYTHON_CALL, std::max(0.0, cost.time_per_call() - cost.plain_ns_));
  };
  tw_rehearse(measure, this);
}

double CallCost::time_per_call() {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::nano> best = std::chrono::seconds(1);
  for (int round = 0; round < kRounds; ++round) {
    const Clock::time_point start = Clock::now();
    if (!run_python(PyObject_CallFunction, loop_.get(), "i", kCalls)) PyErr_Clear();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count() / kCalls;
}

}  // namespace tracewick::cpython
