#include "sources/cpython/call_cost.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "sources/cpython/frame_evaluator.hpp"
#include "sources/cpython/hooks.hpp"
#include "sources/cpython/objects.hpp"
#include "sources/cpython/running_python.hpp"
#include "sources/cpython/traps.hpp"

namespace tracewick::cpython {
namespace {

constexpr int kWarmUpCalls = 16;
constexpr int kTimedCalls = 96;
constexpr int kFirstCalibrations = 8;
constexpr const char* kCalibrationFile = "<tracewick measures its cost>";

/// A hook is passed the call's offset in its bytecode. Python caches the ints up to 256, and must
/// allocate a larger offset.
constexpr Py_ssize_t kMostBytesOfShortCode = 256;
constexpr int kLinesOfLongCode = 40;

/// Two copies of a loop of empty calls: one is recorded, and one is not.
struct LoopPair {
  PyObject* recorded = nullptr;
  PyObject* plain = nullptr;
};
std::array<LoopPair, 2> loops_by_length;

constexpr bool kHooksSkipIgnoredCode = PY_VERSION_HEX >= 0x030C0000;

PyObject* make_loop(int unused_lines, bool is_recorded) {
  // The numbers are beyond Python's cached ints, so the loop allocates, as real code does. The CPU
  // overlaps such work with a hook's, which lowers the price.
  std::string program =
      "def loop(calls):\n for number in range(1000, 1000 + calls): calibration(number)\n"
      "def calibration(number):\n";
  if (unused_lines != 0) program += " if number < 0:\n";
  for (int line = 0; line < unused_lines; ++line) program += "  number = number + number\n";
  program += " return number + 1\n";
  // Code is ignored by file, name and first line, so the copies must start on different lines.
  if (is_recorded) program.insert(0, 1, '\n');
  const HooksSuspended suspended;
  const Reference names = checked(PyDict_New());
  const Reference code =
      checked(Py_CompileString(program.c_str(), kCalibrationFile, Py_file_input));
  if (!names || !code ||
      PyDict_SetItemString(names.get(), "__builtins__", PyEval_GetBuiltins()) != 0 ||
      !checked(PyEval_EvalCode(code.get(), names.get(), names.get())))
    return nullptr;
  for (const char* const name : {"calibration", "loop"}) {
    PyObject* const function = PyDict_GetItemString(names.get(), name);
    (is_recorded ? record_as_calibration
                 : ignore)(reinterpret_cast<PyCodeObject*>(PyFunction_GET_CODE(function)));
  }
  return Py_NewRef(PyDict_GetItemString(names.get(), "loop"));
}

/// Runs `loop` and returns the ticks per call. It leaves any exception set.
double ticks_in(PyObject* loop) {
  if (PyErr_Occurred() != nullptr || !run_python(PyObject_CallFunction, loop, "i", kWarmUpCalls))
    return 0;
  const std::uint64_t start = tw_ticks();
  run_python(PyObject_CallFunction, loop, "i", kTimedCalls);
  return static_cast<double>(tw_ticks() - start) / (kTimedCalls + 1);
}

/// The ticks per call in each of the two loops.
struct Timings {
  double recorded = 0;
  double plain = 0;
};

/// Needs the thread's hooks to be on. Returns zeros if the calibration did not run.
Timings calibrate(const LoopPair& loops, bool with_plain) {
  struct Calibration {
    const LoopPair& loops;
    bool with_plain;
    Timings timings{};
  } calibration{loops, with_plain};
  const auto run = [](void* context) {
    Calibration& own = *static_cast<Calibration*>(context);
    own.timings.recorded = ticks_in(own.loops.recorded);
    if (!own.with_plain) return;
#if PY_VERSION_HEX < 0x030C0000
    const HooksSuspended no_hooks;
    const frame_evaluator::Suspended no_evaluator;
#endif
    own.timings.plain = ticks_in(own.loops.plain);
  };
  if (loops.recorded != nullptr && loops.plain != nullptr)
    tw_calibrate(run, &calibration, kWarmUpCalls + kTimedCalls + 2);
  return PyErr_Occurred() == nullptr ? calibration.timings : Timings{};
}

/// What recording adds to a call, in ticks. Before 3.12 the plain loop needs the hooks suspended,
/// which would hide the job's signal handlers, so it runs only in the first calibrations.
double added_ticks(const LoopPair& loops) {
  if (kHooksSkipIgnoredCode) {
    const Timings timings = calibrate(loops, true);
    return timings.recorded - timings.plain;
  }
  // Ratios of a plain call's time to a recorded call's, sorted. The GIL guards them.
  static std::array<double, kFirstCalibrations> shares{};
  static std::size_t known = 0;
  if (known == shares.size())
    return calibrate(loops, false).recorded * (1 - shares[shares.size() / 2]);
  const Timings timings = calibrate(loops, true);
  if (timings.recorded > 0 && known < shares.size()) {
    shares[known++] = timings.plain / timings.recorded;
    std::ranges::sort(std::span(shares).first(known));
  }
  return timings.recorded - timings.plain;
}

/// Another profiler or a debugger would see the calibration, and Dynamo would compile it.
bool is_unobserved() {
  const _PyFrameEvalFunction evaluator =
      _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
#if PY_VERSION_HEX < 0x030C0000
  if (traps::is_own(evaluator) || frame_evaluator::is_own(evaluator)) return !has_other_hooks();
#endif
  return !has_other_hooks() && evaluator == _PyEval_EvalFrameDefault;
}

bool is_long([[maybe_unused]] const PyCodeObject* code) {
#if PY_VERSION_HEX >= 0x030C0000
  return 2 * code->ob_base.ob_size > kMostBytesOfShortCode;
#else
  return false;
#endif
}

/// A signal handler raised during the calibration. It should seem to have interrupted the job.
void remove_calibration_from_traceback() {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  while (traceback != nullptr) {
    auto* const entry = reinterpret_cast<PyTracebackObject*>(traceback);
    if (PyUnicode_CompareWithASCIIString(code_of(entry->tb_frame)->co_filename, kCalibrationFile) !=
        0)
      break;
    Py_SETREF(traceback, Py_XNewRef(reinterpret_cast<PyObject*>(entry->tb_next)));
  }
  PyException_SetTraceback(error, traceback == nullptr ? Py_None : traceback);
  PyErr_Restore(type, error, traceback);
}

}  // namespace

void measure_first_calls() {
  if (!is_unobserved()) return;
  if (loops_by_length[0].plain == nullptr) {
    loops_by_length = {
        LoopPair{make_loop(0, true), make_loop(0, false)},
        LoopPair{make_loop(kLinesOfLongCode, true), make_loop(kLinesOfLongCode, false)}};
  }
  calibrate(loops_by_length[1], true);
  for (int count = 0; count < kFirstCalibrations; ++count)
    tw_note_calibrated_call(added_ticks(loops_by_length[0]));
  if (PyErr_Occurred() != nullptr && !is_for_the_job()) PyErr_Clear();
}

Outcome calibrate_calls(const PyCodeObject* code) noexcept {
  if (PyErr_Occurred() != nullptr || !is_unobserved()) return Outcome::kDone;
  const HooksResumed resumed;
  tw_note_calibrated_call(added_ticks(loops_by_length[is_long(code) ? 1 : 0]));
  if (PyErr_Occurred() == nullptr) return Outcome::kDone;
  if (is_for_the_job()) {
    remove_calibration_from_traceback();
    return Outcome::kRaised;
  }
  PyErr_Clear();
  return Outcome::kDone;
}

}  // namespace tracewick::cpython
