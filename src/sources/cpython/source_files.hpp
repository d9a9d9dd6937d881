#pragma once

#include <string>

#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

/// Copies the file of `code` to its own path below `folder`, once for the whole job.
void keep_source(PyCodeObject* code, const std::string& folder);

}  // namespace tracewick::cpython
