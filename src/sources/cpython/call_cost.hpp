#pragma once

// Measures what recording adds to a Python call, the interpreter's share included.

#include "sources/cpython/calls.hpp"

namespace tracewick::cpython {

/// After the hooks are installed. It takes about 0.1 ms.
void measure_first_calls();

/// From a hook, after the start of a call of `code`, which the calibration is to be like.
[[gnu::noinline]] Outcome calibrate_calls(const PyCodeObject* code) noexcept;

inline Outcome calibrate_if_wanted(Outcome outcome, const PyCodeObject* code) {
  return outcome == Outcome::kDone && tw_wants_calibration(TW_PYTHON_CALL) ? calibrate_calls(code)
                                                                           : outcome;
}

}  // namespace tracewick::cpython
