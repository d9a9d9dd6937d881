#pragma once

namespace tracewick::cpython {

/// Lets the recorder's sampler look into this interpreter, and keeps its thread out of the way of
/// what notices one: `os.fork` warns of threads, and `os.unshare` and `os.setns` refuse them.
void start_sampling();
void stop_sampling();

}  // namespace tracewick::cpython
