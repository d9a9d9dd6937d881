#pragma once

// What a process spent on getting ready: compilations, imports and named phases.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/time.hpp"

namespace tracewick::trace {

enum class CacheResult : std::uint8_t { kOff, kMiss, kHit };

constexpr std::string_view label_of(CacheResult result) {
  return result == CacheResult::kHit ? "hit" : (result == CacheResult::kMiss ? "miss" : "off");
}

struct TimedSpan {
  std::string name;
  std::int64_t tid = 0;
  Interval time;
  bool open = false;  ///< Had not ended when the record stops.
};

struct GraphBreak {
  std::string reason;
  std::string file;
  std::uint32_t line = 0;
};

/// One graph for one shape.
struct Compilation {
  std::string id;  ///< Dynamo's `frame/recompile`, such as `0/1`; empty for a standalone compile.
  std::string function;
  std::string file;
  std::uint32_t line = 0;
  std::string shape;  ///< The inputs' shapes: `x[4, s0], y[8]`.
  bool symbolic = false;
  CacheResult cache = CacheResult::kOff;
  Nanos saved = 0;  ///< The time that a cache hit saved.
  std::optional<std::string> recompile_reason;
  std::optional<std::string> failure;
  bool hit_recompile_limit = false;
  std::vector<GraphBreak> breaks;
  /// torch's timed events, under torch's names, by start. They nest on one thread. There can be
  /// several outermost ones: a lazy backward, and builds on other threads.
  std::vector<TimedSpan> stages;
};

struct Preparation {
  /// By start. One can lie inside another, as vLLM's pieces lie in Dynamo's compilation.
  std::vector<Compilation> compilations;
  std::vector<TimedSpan> imports;  ///< The outermost ones that took a millisecond or more.
  std::vector<TimedSpan> phases;   ///< From `tracewick.phase`. They may nest.
};

}  // namespace tracewick::trace
