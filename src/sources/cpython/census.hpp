#pragma once

// Looks through the job's Python objects for its tensors, to tell the recorder what each block of
// memory is for. It keeps no reference, and does nothing unless allocations are being followed.

namespace tracewick::cpython {

void take_census() noexcept;
/// Call it at a step's end. It takes a census after 0 and after 5 followed steps, and otherwise as
/// often as fits in 0.5% of the time.
void take_census_if_due() noexcept;

}  // namespace tracewick::cpython
