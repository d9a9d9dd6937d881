#pragma once

// Measures what recording adds to a Python call, the interpreter's share included.

#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {

/// Call it after the hooks are installed. It takes about 0.1 ms.
void measure_first_calls();

/// Runs one calibration: a timed run of empty calls, of a function about as long as `code`. Call it
/// from a hook, after a call of `code` has started.
[[gnu::noinline]] Outcome calibrate_calls(const PyCodeObject* code) noexcept;

inline Outcome calibrate_if_wanted(Outcome outcome, const PyCodeObject* code) {
  return outcome == Outcome::kDone && tw_wants_calibration(TW_PYTHON_CALL) ? calibrate_calls(code)
                                                                           : outcome;
}

}  // namespace tracewick::cpython
