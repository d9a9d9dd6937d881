#pragma once

// The C functions of `os` that start a program have no frame to watch, so they are intercepted.
// An audit hook would hear of them too, but it makes every `id()` more than twice as slow.

#include "sources/cpython/reference.hpp"

namespace tracewick::cpython {

/// While recording, `callback(function_name, args, kwargs, result)` runs before `execv`, `execve`,
/// `system` and `sys.exit`, with None as the result. It also runs after a successful `posix_spawn`,
/// `posix_spawnp` or `waitpid`.
void set_launch_callback(Reference callback);

}  // namespace tracewick::cpython
