#pragma once

// Operators and ranges where no adapter can be compiled. It registers the adapter's callbacks
// through our own declarations of torch's types, so it cannot look at an operator's inputs.

#include <string>

namespace tracewick::torch {

/// Returns what stands in the way, or nothing. The caller must know that this torch's types are
/// the declared ones; job/hooks/operators.py does.
std::string attach_prebuilt(bool ranges_only);
void detach_prebuilt();

}  // namespace tracewick::torch
