#pragma once

#include "trace/part.hpp"

namespace tracewick::fuzz {

/// Aborts, so that the fuzzer keeps the input.
void require(bool holds, const char* promise);

/// What src/trace promises of a part, whatever its file held. The analyses rely on all of it.
void check_invariants(const trace::Part& part);

}  // namespace tracewick::fuzz
