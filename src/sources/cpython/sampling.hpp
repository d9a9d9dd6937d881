#pragma once

namespace tracewick::cpython {

/// Lets the recorder's sampler inspect this interpreter. Its thread is stopped around the calls
/// that object to threads: `os.fork` warns of them, and `os.unshare` and `os.setns` fail.
void start_sampling();
void stop_sampling();

}  // namespace tracewick::cpython
