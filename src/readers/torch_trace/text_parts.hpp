#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace tracewick::readers::torch_trace {

inline constexpr std::size_t kNowhere = std::string_view::npos;

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != kNowhere;
}

inline std::string_view before(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark));
}

/// All of the text if the mark is not in it.
inline std::string_view behind(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  return at == kNowhere ? text : text.substr(at + mark.size());
}

inline std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \n") + 1);
  return text.substr(std::min(text.find_first_not_of(" \n"), text.size()));
}

}  // namespace tracewick::readers::torch_trace
