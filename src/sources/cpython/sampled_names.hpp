#pragma once

#include "recorder/api.h"
#include "sources/cpython/own_memory.hpp"

namespace tracewick::cpython {

/// The name under which the code object at this address is recorded. Null if the code is never
/// recorded, or the address holds no code object. It needs no GIL.
tw_name* sampled_name(OwnMemory& memory, Address code);

}  // namespace tracewick::cpython
