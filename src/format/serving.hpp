#pragma once

// The records of requests and of an inference engine's steps. They hold times and counts, and
// never a prompt or a token.

#include <cstddef>
#include <cstdint>

#include "format/records.hpp"

namespace tracewick::format {

enum class RequestSource : std::uint8_t { kMarked, kTransformers, kVllm };
enum class RequestState : std::uint8_t { kUnfinished, kFinished, kFailed };

inline constexpr std::size_t kMaxRequestNameBytes = 100;
inline constexpr std::int64_t kUnknownCount = -1;

#pragma pack(push, 1)

/// Written when the request begins, and again when it ends. Followed by its name. A time of 0 is
/// unknown.
struct Request {
  static constexpr unsigned kType = 60;
  std::uint64_t id = 0;
  std::uint64_t ended_before = 0;  ///< The requests of this file that had ended by then.
  Ticks start = 0;
  std::int64_t earlier_ns = 0;  ///< How long before `start` it reached another process.
  Ticks scheduled = 0;
  Ticks first_token = 0;
  Ticks last_token = 0;
  Ticks end = 0;
  std::int64_t input_tokens = kUnknownCount;
  std::int64_t output_tokens = kUnknownCount;
  std::uint32_t sequences = 1;
  std::uint32_t tid = 0;         ///< The thread that worked on the request.
  std::uint32_t worker_tid = 0;  ///< The thread that the history and sampler follow, or 0.
  RequestSource source = RequestSource::kMarked;
  RequestState state = RequestState::kUnfinished;
};

struct EngineStep {
  static constexpr unsigned kType = 61;
  std::uint64_t number = 0;
  Ticks start = 0;
  Ticks end = 0;
  std::uint32_t prefill_sequences = 0;
  std::uint32_t decode_sequences = 0;
  std::int32_t prefill_tokens = 0;  ///< May be `kUnknownCount`.
  std::int32_t decode_tokens = 0;
};

#pragma pack(pop)

static_assert(sizeof(Request) == 94 && sizeof(EngineStep) == 40);

}  // namespace tracewick::format
