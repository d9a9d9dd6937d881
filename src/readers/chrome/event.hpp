#pragma once

#include <cstdint>
#include <string_view>

#include "readers/json/cursor.hpp"
#include "readers/json/hash.hpp"
#include "trace/time.hpp"

namespace tracewick::readers::chrome {

/// One event, parsed as far as is possible without shared tables. The views are raw JSON values,
/// and are empty where the event lacks the key.
struct Event {
  static constexpr trace::Nanos kAbsent = trace::kAllTime.start;
  static constexpr char kEmpty = '\0';  ///< The phase of `{}`, and of redundant flow events.
  static constexpr char kNoPhase = '?';

  char phase = kEmpty;
  trace::Nanos start = kAbsent;
  trace::Nanos duration = kAbsent;
  std::uint64_t link = 0;
  json::Hash name_hash = 0;    ///< Of category and name.
  json::Hash thread_hash = 0;  ///< Of pid and tid.
  json::Hash args_hash = 0;    ///< Of the arguments worth keeping; 0 if there are none.
  std::string_view name;
  std::string_view category;
  std::string_view pid;
  std::string_view tid;
  std::string_view id;
  std::string_view args;
};

void parse_event(json::Cursor& cursor, Event& event);

/// Whether an argument differs for nearly every event and explains nothing, as ids and addresses
/// do.
bool is_bookkeeping(std::string_view key, std::string_view value);

}  // namespace tracewick::readers::chrome
