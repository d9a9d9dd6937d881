#include "readers/torch_trace/log.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "readers/json/cursor.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/mend.hpp"

namespace tracewick::readers::torch_trace {
namespace {

constexpr std::uint64_t kLargestPid = std::uint64_t{1} << 22U;

/// Consumes a number and the `ending` that must follow it.
std::optional<std::uint64_t> take_number(std::string_view& text, char ending) {
  std::uint64_t number = 0;
  const char* const end = std::to_address(text.end());
  const auto [behind, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc() || behind == end || *behind != ending) return std::nullopt;
  text = {behind + 1, end};
  return number;
}

bool is_blank(std::string_view line) {
  return std::ranges::all_of(line, [](char c) { return json::is_space(c) || c == '\0'; });
}

}  // namespace

std::optional<Prefix> prefix_of(std::string_view line) {
  if (line.empty() || std::string_view("VIWEC").find(line.front()) == json::kNowhere) return {};
  std::string_view rest = line.substr(1);
  if (!take_number(rest, ' ')) return {};
  std::uint64_t seconds = 0;
  for (const char ending : {':', ':', '.'}) {
    const std::optional<std::uint64_t> part = take_number(rest, ending);
    if (!part || *part > 60) return {};
    seconds = (seconds * 60) + *part;
  }
  const std::optional<std::uint64_t> micros = take_number(rest, ' ');
  rest.remove_prefix(json::skip_space(rest, 0));
  const std::optional<std::uint64_t> writer = take_number(rest, ' ');
  const std::size_t source_size = rest.find("] {");
  if (!micros || *micros > 999'999 || !writer || source_size == json::kNowhere) return {};
  return Prefix{.time_of_day = static_cast<trace::Nanos>(((seconds * 1'000'000) + *micros) * 1000),
                .pid = static_cast<std::int64_t>(*writer <= kLargestPid ? *writer : 0),
                .source = rest.substr(0, source_size),
                .size = line.size() - rest.size() + source_size + 2};
}

void Log::advance() {
  line_.clear();
  ended_ = stream_.ahead(1).empty();
  if (ended_) return;
  last_line_whole_ = stream_.read_line(line_);
  line_.resize(line_.find_last_not_of(" \r") + 1);
}

void Log::count_damage() {
  losses_.add("damaged_events");
  cut_off_ = cut_off_ || (ended_ && !last_line_whole_);
}

std::optional<Record> Log::next() {
  payload_.clear();
  // A run of foreign lines is most likely one record, broken into pieces.
  for (bool counted = false;;) {
    while (!ended_ && (line_.starts_with('\t') || is_blank(line_))) advance();
    if (ended_) break;
    header_.swap(line_);
    advance();
    const std::optional<Prefix> prefix = prefix_of(header_);
    if (prefix) {
      header_.erase(0, prefix->size);
      if (std::optional<json::Value> fields = object_in(header_)) {
        return Record{prefix->time_of_day, prefix->pid, std::move(*fields)};
      }
    } else if (!counted) {
      count_damage();
    }
    counted = true;
  }
  if (cut_off_ || stream_.input_was_cut()) losses_.add("cut_off_files");
  return std::nullopt;
}

std::string_view Log::payload() {
  for (; !ended_ && (line_.starts_with('\t') || line_.empty()); advance()) {
    if (line_.empty() || payload_.size() > json::kMaxValueBytes) continue;
    payload_.append(line_, 1).push_back('\n');
  }
  return payload_;
}

std::optional<json::Value> Log::payload_object() {
  payload();
  // If the log ends here, a damaged payload means that it was cut off, even at a line's end.
  if (ended_) last_line_whole_ = false;
  return object_in(payload_);
}

std::optional<json::Value> Log::object_in(std::string& text) {
  if (text.starts_with('{')) {
    if (json::Value object(text); object.is_sound()) return object;
    json::Mended mended = json::mend_record(text);
    if (mended.changed && mended.extent.outcome == json::Extent::Outcome::kClosed) {
      text = std::move(mended.text);
      if (json::Value object(text); object.is_sound()) {
        losses_.add("mended_events");
        return object;
      }
    }
  }
  count_damage();
  return std::nullopt;
}

}  // namespace tracewick::readers::torch_trace
