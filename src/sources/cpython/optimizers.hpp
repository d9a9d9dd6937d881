#pragma once

// Which of torch's optimisers has stepped, and whether it is like the one before.

namespace tracewick::cpython {

/// Notes that a DataLoader has given this thread a batch.
void note_batch();

// Each of these reads the current frame.

/// Call it in an optimiser's constructor.
void note_new_optimizer();
void note_backward_pass();
/// `is_scaled` for `GradScaler`'s call, which may skip the optimiser's own.
void enter_optimizer(bool is_scaled);
/// Ends a step, unless the call was within another optimiser's.
void leave_optimizer(bool raised);

}  // namespace tracewick::cpython
