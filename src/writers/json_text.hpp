#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "trace/details.hpp"
#include "trace/text.hpp"

namespace tracewick::writers {

/// Escapes more control characters than JSON requires, so that the file is safe on a terminal.
inline std::string with_escaped_controls(std::string_view json) {
  return trace::replace_controls(
      json, [](char32_t point) { return fmt::format("\\u{:04x}", std::uint32_t{point}); });
}

/// `text`, which is valid UTF-8, as a JSON string.
inline std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const char next : text) {
    if (next == '"' || next == '\\') out += '\\';
    out += next;
  }
  return with_escaped_controls(out += '"');
}

/// A literal has no white space outside its strings.
inline std::string json_value(const trace::Argument& argument) {
  return argument.type == trace::Argument::Type::kText ? json_string(argument.value)
                                                       : with_escaped_controls(argument.value);
}

}  // namespace tracewick::writers
