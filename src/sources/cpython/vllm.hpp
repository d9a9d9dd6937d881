#pragma once

// vLLM's requests and engine steps, as its scheduler sees them.

namespace tracewick::cpython {

void watch_vllm();

}  // namespace tracewick::cpython
