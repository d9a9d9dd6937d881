#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "readers/json/stream.hpp"
#include "readers/json/value.hpp"
#include "trace/losses.hpp"
#include "trace/time.hpp"

namespace tracewick::readers::torch_trace {

/// `V0822 14:00:48.899000 2354971 torch/_dynamo/utils.py:1946] {`, up to the brace.
struct Prefix {
  trace::Nanos time_of_day = 0;  ///< Local, in a zone and a year that the log does not tell.
  std::int64_t pid = 0;          ///< 0 in old logs, which give a thread's address instead.
  std::string_view source;
  std::size_t size = 0;
};

std::optional<Prefix> prefix_of(std::string_view line);

/// Valid until the next record is asked for.
struct Record {
  trace::Nanos time_of_day = 0;
  std::int64_t pid = 0;
  json::Value fields;
};

/// Splits a log into records: a prefix and a JSON object on one line, and then a payload on lines
/// that start with a tab. Counts what is damaged and goes on with the next record.
class Log {
 public:
  Log(json::Stream& stream, trace::Losses& losses) : stream_(stream), losses_(losses) { advance(); }

  std::optional<Record> next();
  /// The latest record's payload. Payloads are most of a log, so they are kept only on request.
  std::string_view payload();
  /// If the payload is not a JSON object, this counts a loss and returns nothing.
  std::optional<json::Value> payload_object();

 private:
  void advance();
  std::optional<json::Value> object_in(std::string& text);
  void count_damage();

  json::Stream& stream_;
  trace::Losses& losses_;
  std::string line_;  ///< The next line to be used.
  bool ended_ = false;
  bool cut_off_ = false;
  bool last_line_whole_ = true;
  std::string header_;
  std::string payload_;
};

}  // namespace tracewick::readers::torch_trace
