#include "readers/chrome/event.hpp"

#include "readers/json/scalars.hpp"
#include "trace/slices.hpp"

namespace tracewick::readers::chrome {
namespace {

using json::hash_of;
using json::operator""_key;

[[gnu::always_inline]] inline bool is_bookkeeping(json::Hash key, std::string_view value) {
  switch (key) {
    case "External id"_key:
    case "external id"_key:
    case "external ts"_key:
    case "Ev Idx"_key:
    case "Profiler Event Index"_key:
    case "Record function id"_key:
    case "Sequence number"_key:
    case "Fwd thread id"_key:
    case "Python id"_key:
    case "Python parent id"_key:
    case "Python module id"_key:
    case "Trace name"_key:
    case "Trace iteration"_key:
    case "Addr"_key:
    case "memory bandwidth (GB/s)"_key:
    case "correlation_raw"_key:
    case "pid_raw"_key:
    case "packet_ptr"_key:
    case "k_work_ptr"_key:
    case "seq_num"_key:
      return true;
    case "correlation"_key:
      return json::to_integer(value).has_value();
    case "src"_key:
    case "dst"_key:
    case "ptr"_key:
      return value.starts_with("\"0x");
    default:
      return false;
  }
}

[[gnu::always_inline]] inline void parse_args(json::Cursor& cursor, Event& event) {
  if (cursor.peek() != '{') {
    cursor.value();
    return;
  }
  json::Hash kept = 0;
  event.args = cursor.members([&](std::string_view name) __attribute__((always_inline)) {
    const json::Hash key = hash_of(name);
    const std::string_view value = cursor.value();
    if (key == "correlation"_key) {
      if (const std::optional<std::int64_t> correlation = json::to_integer(value)) {
        event.link = trace::link_of(*correlation);
        return;
      }
    }
    if (key == "Sequence number"_key && event.link == 0) {
      if (const std::int64_t number = json::to_integer(value).value_or(-1); number >= 0)
        event.link = trace::link_of_sequence(number);
    }
    if (!is_bookkeeping(key, value)) kept = hash_of(value, (kept * 3) + key);
  });
  event.args_hash = kept;
}

/// Kineto's arrows from launch to kernel repeat `correlation`, and those from forward to backward
/// operators explain no time.
bool is_kineto_flow(const Event& event) {
  if (event.phase != 's' && event.phase != 'f' && event.phase != 't') return false;
  switch (hash_of(json::unquoted(event.category))) {
    case "ac2g"_key:
    case "collective_flow"_key:  // Our own flows, which repeat the file's collectives.
    case "async_cpu_to_gpu"_key:
    case "async_gpu"_key:
    case "fwdbwd"_key:
    case "forward_backward"_key:
      return true;
    case "async"_key:
      return event.name == "\"launch\"";
    default:
      return false;
  }
}

}  // namespace

bool is_bookkeeping(std::string_view key, std::string_view value) {
  return is_bookkeeping(hash_of(key), value);
}

void parse_event(json::Cursor& shared_cursor, Event& event) {
  json::Cursor cursor = shared_cursor;  // A copy can live in registers.
  std::string_view phase;
  std::string_view start;
  std::string_view duration;
  cursor.members([&](std::string_view name) __attribute__((always_inline)) {
    event.phase = Event::kNoPhase;
    const json::Hash key = hash_of(name);
    if (key == "args"_key || key == "attr"_key) return parse_args(cursor, event);
    const std::string_view value = cursor.value();
    switch (key) {
      case "ph"_key:
        phase = value;
        break;
      case "cat"_key:
        event.category = value;
        break;
      case "name"_key:
        event.name = value;
        break;
      case "pid"_key:
        event.pid = value;
        break;
      case "tid"_key:
        event.tid = value;
        break;
      case "ts"_key:
        start = value;
        break;
      case "dur"_key:
        duration = value;
        break;
      case "id"_key:
      case "id2"_key:
        event.id = value;
        break;
      default:
        break;
    }
  });
  shared_cursor = cursor;

  if (phase.size() == 3 && json::is_string(phase)) event.phase = phase[1];
  if (is_kineto_flow(event)) event.phase = Event::kEmpty;
  if (event.phase == Event::kEmpty) return;
  event.start = json::microseconds_to_nanos(start).value_or(Event::kAbsent);
  if (!duration.empty()) {
    event.duration = json::microseconds_to_nanos(duration).value_or(Event::kAbsent);
  }
  event.name_hash = hash_of(event.name, hash_of(event.category));
  event.thread_hash = hash_of(event.tid, hash_of(event.pid));
}

}  // namespace tracewick::readers::chrome
