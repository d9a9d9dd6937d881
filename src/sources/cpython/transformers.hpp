#pragma once

// Hugging Face's `generate`: each call is a request, and each iteration an engine step.

#include <cstdint>

#include "sources/cpython/requests.hpp"

namespace tracewick::cpython {

struct GenerateCall {
  std::uint32_t epoch = 0;
  std::uint32_t depth = 0;  ///< An assistant model generates inside the outermost call.
  OpenRequest own;          ///< Not open inside a request that the job has marked.
  std::uint32_t sequences = 1;
  std::int64_t input_tokens = TW_UNKNOWN_COUNT;
  /// The sequences' length at the end of the last step, and at the latest check for a stop.
  std::int64_t length = TW_UNKNOWN_COUNT;
  std::int64_t checked_length = 0;
  std::uint64_t step_start = 0;
  bool has_prefilled = false;
  bool lacks_cache = false;  ///< Without a KV cache, each step computes the whole sequence again.
};

void watch_transformers();

}  // namespace tracewick::cpython
