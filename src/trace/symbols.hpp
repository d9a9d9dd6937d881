#pragma once

#include <string>

namespace tracewick::trace {

/// Returns `name` unchanged unless it is a mangled C++ symbol.
std::string demangled(std::string name);

}  // namespace tracewick::trace
