#pragma once

#include "recorder/api.h"
#include "sources/cpython/own_memory.hpp"

namespace tracewick::cpython {

/// The name that a call of the code object at this address has in a recording. Null for code that
/// is never recorded, and for anything else. It needs no GIL.
tw_name* sampled_name(OwnMemory& memory, Address code);

}  // namespace tracewick::cpython
