#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "trace/time.hpp"

/// Decodes the raw text of JSON values. Numbers may be quoted.
namespace tracewick::readers::json {

inline bool is_string(std::string_view raw) { return raw.size() >= 2 && raw.front() == '"'; }

inline std::string_view unquoted(std::string_view raw) {
  return is_string(raw) ? std::string_view(raw.begin() + 1, raw.end() - 1) : raw;
}

/// The length of the escape that `text` starts with, or 0 if its backslash starts none.
std::size_t escape_length(std::string_view text);
bool has_stray_backslash(std::string_view raw);

/// A string's characters, or another value's spelling. A stray backslash stands for itself.
std::string to_text(std::string_view raw);

/// Decimal or `0x` hexadecimal. Numbers from 2^63 to 2^64 keep their bits.
std::optional<std::int64_t> to_integer(std::string_view raw);
std::optional<double> to_double(std::string_view raw);

/// No two times below this limit overflow when added or subtracted.
inline constexpr trace::Nanos kMaxTime = 4'000'000'000'000'000'000;

/// Exact, with halves rounded to even. Nothing if it is no number or beyond `kMaxTime`.
std::optional<trace::Nanos> microseconds_to_nanos(std::string_view raw);

/// The value without white space, if it is strictly JSON.
std::optional<std::string> compacted(std::string_view raw);

}  // namespace tracewick::readers::json
