#include "readers/rocprof/record.hpp"

#include <string_view>

#include "readers/json/hash.hpp"
#include "readers/json/scalars.hpp"

namespace tracewick::readers::rocprof {
namespace {

using json::operator""_key;

/// A number, which may be wrapped as in `{"handle": 3}` or `{"internal": 3, "external": 0}`.
std::int64_t number(json::Cursor& cursor) {
  if (cursor.peek() != '{') return json::to_integer(cursor.value()).value_or(-1);
  std::int64_t found = -1;
  cursor.members([&](std::string_view key) {
    const std::string_view value = cursor.value();
    if (key == "handle" || key == "internal") found = json::to_integer(value).value_or(-1);
  });
  return found;
}

void parse_dimensions(json::Cursor& cursor, Dimensions& dimensions) {
  cursor.members([&](std::string_view key) {
    dimensions[key == "x" ? 0 : (key == "y" ? 1 : 2)] = number(cursor);
  });
}

std::int64_t* field_of(Record& record, std::string_view key) {
  switch (json::hash_of(key)) {
    case "start_timestamp"_key:
      return &record.time.start;
    case "end_timestamp"_key:
      return &record.time.end;
    case "kind"_key:
      return &record.kind;
    case "operation"_key:
      return &record.operation;
    case "thread_id"_key:
      return &record.thread;
    case "correlation_id"_key:
      return &record.correlation;
    case "stream_id"_key:
      return &record.stream;
    case "queue_id"_key:
      return &record.queue;
    case "agent_id"_key:
    case "dst_agent_id"_key:
      return &record.agent;
    case "src_agent_id"_key:
      return &record.source_agent;
    case "kernel_id"_key:
      return &record.kernel;
    case "bytes"_key:
      return &record.bytes;
    default:
      return nullptr;
  }
}

void parse_field(json::Cursor& cursor, Record& record, std::string_view key) {
  if (std::int64_t* const field = field_of(record, key)) {
    *field = number(cursor);
  } else if (key == "grid_size" || key == "workgroup_size") {
    parse_dimensions(cursor, key == "grid_size" ? record.work_items : record.block);
  } else {
    cursor.value();
  }
}

}  // namespace

void parse_record(json::Cursor& cursor, Record& record) {
  cursor.members([&](std::string_view key) {
    if (key != "dispatch_info") return parse_field(cursor, record, key);
    cursor.members([&](std::string_view inner) { parse_field(cursor, record, inner); });
  });
}

}  // namespace tracewick::readers::rocprof
