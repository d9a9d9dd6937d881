#pragma once

// Notes the sizes, never the values, of what the model is given in each pass.

namespace tracewick::cpython {

/// The thread's next module call is the outermost of a pass.
void expect_batch();
/// In `Module._call_impl`, as it begins.
void look_for_batch();
/// At a backward pass and at a step's end.
void end_pass();
void enter_backward_pass();
void leave_backward_pass();

}  // namespace tracewick::cpython
