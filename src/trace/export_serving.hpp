#pragma once

// The keys of an export's requests and engine steps. See export_header.hpp.

#include "trace/export_header.hpp"

namespace tracewick::trace {

/// Some of a process's requests and steps, so that no entry of the file is large.
struct ExportedServing {
  std::int64_t process = -1;  ///< A position in the header's list.
  Serving serving;
};

void list_keys(MaybeConst<Request> auto& value, const auto& key) {
  key("name", value.name);
  key("source", value.source);
  key("state", value.state);
  key("tid", value.tid);
  list_keys(value.time, key);
  key("scheduled_ns", value.scheduled);
  key("first_token_ns", value.first_token);
  key("last_token_ns", value.last_token);
  key("input_tokens", value.input_tokens);
  key("output_tokens", value.output_tokens);
  key("sequences", value.sequences);
}

void list_keys(MaybeConst<EngineStep> auto& value, const auto& key) {
  key("number", value.number);
  list_keys(value.time, key);
  key("prefill_sequences", value.prefill_sequences);
  key("decode_sequences", value.decode_sequences);
  key("prefill_tokens", value.prefill_tokens);
  key("decode_tokens", value.decode_tokens);
  key("unsplit_sequences", value.unsplit_sequences);
  key("unsplit_tokens", value.unsplit_tokens);
}

void list_keys(MaybeConst<ExportedServing> auto& value, const auto& key) {
  key("process", value.process);
  key("requests", value.serving.requests);
  key("steps", value.serving.steps);
}

}  // namespace tracewick::trace
