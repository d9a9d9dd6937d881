#pragma once

#include "analysis/model/modules.hpp"

namespace tracewick::analysis::model {

/// Adds one process's calls of modules, and the backward operators that those made.
void scan_modules(const Input& input, Modules& modules);

}  // namespace tracewick::analysis::model
