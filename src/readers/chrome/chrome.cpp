#include "readers/chrome/chrome.hpp"

#include <memory>

#include "readers/chrome/own_export.hpp"
#include "readers/json/mend.hpp"
#include "readers/json/value.hpp"
#include "trace/ranks/rank_list.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::chrome {
namespace {

/// Whether the value of an outer member can end just before `at`.
bool value_can_end(std::string_view text, std::size_t at) {
  const std::size_t next = json::skip_space(text, at);
  if (next == text.size()) return true;
  if (text[next] == '}') return text.substr(next + 1, 1) != "\"";
  if (text[next] != ',') return text.substr(at, next - at).find('\n') != json::kNowhere;
  const std::size_t following = json::skip_space(text, next + 1);
  return following == text.size() || text[following] == '"' || text[following] == '}';
}

/// Kineto leaves quotes unescaped in the trace's path and in what `add_metadata` is given. Skips
/// the next string if it has such quotes and ends on the line where it began.
bool skip_broken_string(json::Stream& stream) {
  if (stream.peek() != '"') return false;
  const std::string_view text = stream.ahead(std::size_t{16} << 10U);
  bool broken = false;
  for (std::size_t at = 1; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '"' && !value_can_end(text, at + 1)) {
      broken = true;
    } else if (text[at] == '"') {
      // In a file of one line, a missing comma must not swallow the events.
      if (!broken || text.substr(0, at).find("\"traceEvents\"") != json::kNowhere) return false;
      std::string taken(at + 1, '\0');
      stream.read(taken.data(), taken.size());
      return true;
    }
  }
  return false;
}

void read_distributed_info(const json::Value& info, imported::Draft& draft) {
  using trace::ranks::strided_ranks;
  draft.rank = info.integer("rank");
  draft.groups = {{.ranks = strided_ranks(0, 1, info.integer("world_size").value_or(0))}};
  for (const json::Value& group : info.list("pg_config")) {
    draft.groups.push_back({.name = trace::valid_utf8(group.text("pg_name")),
                            .ranks = trace::Members(trace::ranks::numbers_in(group.raw("ranks")))});
  }
}

}  // namespace

void Reader::read_events() {
  json::read_records_as<Event>(stream_, batching_, draft_.losses, parse_event,
                               [this](const Event& event) { importer_.add(event); });
}

void Reader::read_member(const std::string& key) {
  if (key == "baseTimeNanoseconds") {
    const std::uint64_t place = stream_.offset();
    const std::optional<std::int64_t> base = json::to_integer(stream_.value());
    if (!base || *base >= json::kMaxTime || *base <= -json::kMaxTime) {
      throw json::bad_syntax(place, "baseTimeNanoseconds is not a whole number of nanoseconds");
    }
    draft_.base_time = *base;
  } else if (key == "distributedInfo") {
    read_distributed_info(json::Value(stream_.value()), draft_);
  } else if (key == "deviceProperties") {
    const std::string text(stream_.value());
    const json::Value devices(text);
    for (const auto& [position, device] : devices.children()) {
      if (draft_.gpu_name.empty()) draft_.gpu_name = json::Value(device).text("name");
    }
  } else if (key == "host_name") {
    draft_.host = json::to_text(stream_.value());
  } else if (key == "tracewick") {
    read_own_header(json::Value(stream_.value()), draft_);
  } else if (key == "tracewickCollectives") {
    stream_.elements([this] { read_own_collective(json::Value(stream_.value()), draft_); });
  } else if (key == "tracewickHistory") {
    stream_.elements([this] { read_own_history(json::Value(stream_.value()), draft_); });
  } else if (key == "tracewickServing") {
    stream_.elements([this] { read_own_serving(json::Value(stream_.value()), draft_); });
  } else if (key == "tracewickTotals") {
    stream_.elements([this] { read_own_totals(json::Value(stream_.value()), draft_); });
  } else if (skip_broken_string(stream_)) {
    draft_.losses.add("mended_events");
  } else {
    stream_.skip_value();
  }
}

}  // namespace tracewick::readers::chrome
