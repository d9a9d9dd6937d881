#pragma once

namespace tracewick::native {

/// Starts or stops a thread that records the process's CPU use and resident memory as counters.
/// A forked child has no such thread until it asks for one.
void sample_resources(bool wanted);

}  // namespace tracewick::native
