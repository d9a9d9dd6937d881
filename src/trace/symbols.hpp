#pragma once

#include <string>

namespace tracewick::trace {

/// Unchanged unless it is a C++ symbol.
std::string demangled(std::string name);

}  // namespace tracewick::trace
