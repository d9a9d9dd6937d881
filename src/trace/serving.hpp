#pragma once

// What an inference server did: its requests, and the steps of its engine.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/details.hpp"
#include "trace/time.hpp"

namespace tracewick::trace {

enum class RequestSource : std::uint8_t { kMarked, kTransformers, kVllm };
enum class RequestState : std::uint8_t { kUnfinished, kFinished, kFailed };
enum class EngineStepKind : std::uint8_t { kPrefill, kDecode, kMixed };

std::string_view label_of(RequestSource source);
std::string_view label_of(RequestState state);
std::string_view label_of(EngineStepKind kind);

struct Request {
  std::string name;
  RequestSource source = RequestSource::kMarked;
  RequestState state = RequestState::kFinished;
  std::int64_t tid = 0;  ///< The thread that worked on it, or 0.
  Interval time;         ///< From its arrival to its end, or to the last event if unfinished.
  std::optional<Nanos> scheduled;  ///< When it left the queue.
  std::optional<Nanos> first_token, last_token;
  std::optional<std::int64_t> input_tokens, output_tokens;  ///< Summed over its sequences.
  std::int64_t sequences = 1;
};

struct EngineStep {
  std::int64_t number = 0;
  Interval time;
  std::int64_t prefill_sequences = 0, decode_sequences = 0;
  std::optional<std::int64_t> prefill_tokens, decode_tokens;
  /// These two describe a mixed batch whose source does not say how much of it is prefill.
  std::int64_t unsplit_sequences = 0;
  std::optional<std::int64_t> unsplit_tokens;

  [[nodiscard]] std::int64_t batch_size() const {
    return prefill_sequences + decode_sequences + unsplit_sequences;
  }
  [[nodiscard]] std::optional<std::int64_t> tokens() const {
    return prefill_tokens && decode_tokens ? *prefill_tokens + *decode_tokens : unsplit_tokens;
  }
  [[nodiscard]] EngineStepKind kind() const {
    if (unsplit_sequences != 0) return EngineStepKind::kMixed;
    if (prefill_sequences == 0) return EngineStepKind::kDecode;
    return decode_sequences == 0 ? EngineStepKind::kPrefill : EngineStepKind::kMixed;
  }
};

struct Serving {
  std::vector<Request> requests;
  std::vector<EngineStep> steps;
  std::int64_t overwritten_requests = 0, overwritten_steps = 0;
  std::int64_t worker_tid = 0;  ///< The thread that serves, if one other than the main thread does.

  /// Sorts both lists by start, and clamps each time and count, since a file may be damaged.
  void mend();
};

/// The arguments that a timeline shows for a request or a step.
Arguments arguments_of(const Request& request);
Arguments arguments_of(const EngineStep& step);

/// The batch of a step that vLLM or SGLang has annotated with this name; nothing for other names.
std::optional<EngineStep> annotated_engine_step(std::string_view text);

}  // namespace tracewick::trace
