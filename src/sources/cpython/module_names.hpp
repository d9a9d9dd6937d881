#pragma once

// A slice for each call of an `nn.Module`, named by its place in the model. No hook is put on the
// module, so torch.compile sees it as it was.

#include "sources/cpython/frames.hpp"

namespace tracewick::cpython {

bool is_module_call(PyCodeObject* code);
/// `frame` runs such code, and may be null.
void enter_module(PyFrameObject* frame);
void leave_module(const PyFrameObject* frame);

}  // namespace tracewick::cpython
