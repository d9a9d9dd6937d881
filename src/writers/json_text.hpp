#pragma once

#include <string>
#include <string_view>

#include "trace/details.hpp"

namespace tracewick::writers {

/// `text`, which is valid UTF-8, as a JSON string.
inline std::string json_string(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out = "\"";
  for (const char next : text) {
    const auto byte = static_cast<unsigned char>(next);
    if (byte < 0x20) {
      out += {'\\', 'u', '0', '0', kHex[byte >> 4U], kHex[byte & 0xFU]};
      continue;
    }
    if (next == '"' || next == '\\') out += '\\';
    out += next;
  }
  return out += '"';
}

inline std::string json_value(const trace::Argument& argument) {
  return argument.type == trace::Argument::Type::kText ? json_string(argument.value)
                                                       : argument.value;
}

}  // namespace tracewick::writers
