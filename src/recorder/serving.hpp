#pragma once

// The part of the recorder's API for inference servers. The rules of api.h apply. These records
// have rings of their own, and so outlive the events.

#include <cstdint>

#include "recorder/api.h"

// NOLINTBEGIN(readability-identifier-naming): as in api.h.
enum tw_request_source : std::uint8_t { TW_MARKED_REQUEST, TW_GENERATE_REQUEST, TW_VLLM_REQUEST };
enum tw_request_state : std::uint8_t { TW_UNFINISHED, TW_FINISHED, TW_FAILED };

inline constexpr std::int64_t TW_UNKNOWN_COUNT = -1;

/// Times are `tw_ticks`, or 0 if they are unknown.
struct tw_request {
  std::uint64_t id = 0;
  std::uint64_t start = 0;
  std::int64_t earlier_ns = 0;  ///< How long before `start` it reached another process.
  std::uint64_t scheduled = 0, first_token = 0, last_token = 0, end = 0;
  std::int64_t input_tokens = TW_UNKNOWN_COUNT, output_tokens = TW_UNKNOWN_COUNT;
  std::uint32_t sequences = 1;
  std::uint32_t tid = 0;  ///< The thread that worked on the request.
  tw_request_source source = TW_MARKED_REQUEST;
  tw_request_state state = TW_UNFINISHED;
};

struct tw_engine_step {
  std::uint64_t start = 0, end = 0;
  std::uint32_t prefill_sequences = 0, decode_sequences = 0;
  std::int32_t prefill_tokens = 0, decode_tokens = 0;
};
// NOLINTEND(readability-identifier-naming)

/// Call once when the request begins, and once when it ends.
void tw_note_request(const tw_request& request, tw_text name) noexcept;
void tw_note_engine_step(const tw_engine_step& step) noexcept;
