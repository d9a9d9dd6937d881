#pragma once

// Operators and ranges where no adapter can be compiled. It registers the adapter's callbacks
// through our own declarations of torch's types, so it cannot look at an operator's inputs.

#include <string>

namespace tracewick::torch {

/// Returns why it cannot attach, or an empty string. The caller must have checked that this torch's
/// types match our declarations, as job/hooks/operators.py does.
std::string attach_prebuilt(bool ranges_only);
void detach_prebuilt();

}  // namespace tracewick::torch
