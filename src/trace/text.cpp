#include "trace/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

namespace tracewick::trace {
namespace {

struct Character {
  char32_t point = 0;
  std::size_t length = 0;  ///< 0 if the bytes are not well-formed.
};

Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const std::size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  if (bytes.size() < length) return {};
  char32_t point = lead & (0x7FU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80) return {};
    point = (point << 6U) | (byte & 0x3FU);
  }
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return overlong || surrogate || point > 0x10FFFF ? Character{} : Character{point, length};
}

/// Unicode's categories Cc, Zl and Zp, and its property Bidi_Control.
bool is_control(char32_t point) {
  const auto within = [point](char32_t first, char32_t last) {
    return first <= point && point <= last;
  };
  return point < 0x20 || within(0x7F, 0x9F) || point == 0x061C || within(0x200E, 0x200F) ||
         within(0x2028, 0x202E) || within(0x2066, 0x2069);
}

}  // namespace

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    if (const std::size_t length = first_character(bytes.substr(at)).length) {
      at += length;
      continue;
    }
    text += bytes.substr(copied, at - copied);
    text += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes[at]));
    copied = ++at;
  }
  text += bytes.substr(copied);
  return text;
}

std::string replace_controls(std::string_view text, std::string (*spell)(char32_t)) {
  std::string replaced;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto [point, length] = first_character(text.substr(at));
    if (length != 0 && is_control(point)) {
      replaced.append(text.substr(copied, at - copied)).append(spell(point));
      copied = at + length;
    }
    at += std::max<std::size_t>(1, length);
  }
  return replaced.append(text.substr(copied));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace tracewick::trace
