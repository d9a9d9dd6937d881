#pragma once

#include <array>
#include <cstdint>

#include "readers/json/cursor.hpp"
#include "trace/time.hpp"

namespace tracewick::readers::rocprof {

using Dimensions = std::array<std::int64_t, 3>;

/// The fields of all kinds of buffer record.
struct Record {
  trace::Interval time{-1, -1};
  std::int64_t kind = 0;
  std::int64_t operation = 0;
  std::int64_t thread = 0;
  std::int64_t correlation = 0;
  std::int64_t stream = 0;
  std::int64_t queue = 0;
  std::int64_t agent = 0;  ///< For a copy, this is the destination.
  std::int64_t source_agent = 0;
  std::int64_t kernel = 0;
  std::int64_t bytes = -1;  ///< Early releases do not say.
  Dimensions work_items{};
  Dimensions block{};
};

void parse_record(json::Cursor& cursor, Record& record);

}  // namespace tracewick::readers::rocprof
