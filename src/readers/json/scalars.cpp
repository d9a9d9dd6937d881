#include "readers/json/scalars.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include "readers/json/cursor.hpp"
#include "readers/json/hash.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::json {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapedCharacters = "\"\\/\b\f\n\r\t";

template <typename Number, typename... Base>
std::optional<Number> whole(std::string_view text, Base... base) {
  Number number{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number, base...);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

/// The UTF-16 code unit of the `\uXXXX` that `text` starts with.
std::optional<std::uint32_t> utf16_unit(std::string_view text) {
  if (text.size() < 6 || !text.starts_with("\\u")) return std::nullopt;
  return whole<std::uint32_t>(text.substr(2, 4), 16);
}

void append_utf8(std::string& text, std::uint32_t point) {
  const unsigned following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  const unsigned lead = following == 0 ? 0 : 0xFF80U >> following;
  text += static_cast<char>(lead | (point >> (6 * following)));
  for (unsigned left = following; left-- > 0;) {
    text += static_cast<char>(0x80U | ((point >> (6 * left)) & 0x3FU));
  }
}

bool skip(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

/// Appends the digits from `at` to `number`, which may overflow, and returns where they end.
[[gnu::always_inline]] inline std::size_t add_digits(std::string_view text, std::size_t at,
                                                     std::uint64_t& number) {
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  for (; at + 8 <= text.size(); at += 8) {
    std::uint64_t word = load_word<std::uint64_t>(&text[at]) ^ (kEachByte * '0');
    if (((word | (word + (kEachByte * 6))) & (kEachByte * 0xF0)) != 0) break;
    // Combines adjacent digits into pairs, then into fours, then into one number of eight digits.
    word = ((word * 10) + (word >> 8U)) & 0x00FF00FF00FF00FFU;
    word = ((word * 100) + (word >> 16U)) & 0x0000FFFF0000FFFFU;
    number = (number * 100'000'000) + (((word * 10'000) + (word >> 32U)) & 0xFFFFFFFFU);
  }
  for (; at < text.size(); ++at) {
    const unsigned digit = static_cast<unsigned char>(text[at]) - unsigned{'0'};
    if (digit > 9) break;
    number = (number * 10) + digit;
  }
  return at;
}

struct Decimal {
  bool negative = false;
  std::string_view before_point;
  std::string_view after_point;
  int exponent = 0;
};

std::optional<Decimal> split_decimal(std::string_view text) {
  Decimal decimal{.negative = skip(text, '-')};
  decimal.before_point = take_digits(text);
  if (decimal.before_point.empty()) return std::nullopt;
  if (skip(text, '.')) {
    decimal.after_point = take_digits(text);
    if (decimal.after_point.empty()) return std::nullopt;
  }
  if (text.empty()) return decimal;
  if (!skip(text, 'e') && !skip(text, 'E')) return std::nullopt;
  const bool shrinks = !skip(text, '+') && skip(text, '-');
  const std::optional<std::uint16_t> exponent = whole<std::uint16_t>(text);
  if (!exponent) return std::nullopt;
  decimal.exponent = shrinks ? -*exponent : *exponent;
  return decimal;
}

std::optional<trace::Nanos> any_microseconds_to_nanos(std::string_view text) {
  const std::optional<Decimal> decimal = split_decimal(text);
  if (!decimal) return std::nullopt;
  const std::string digits = std::string(decimal->before_point).append(decimal->after_point);
  const std::ptrdiff_t kept = std::ssize(decimal->before_point) + decimal->exponent + 3;
  trace::Nanos nanos = 0;
  for (std::ptrdiff_t at = 0; at < kept && (nanos != 0 || at < std::ssize(digits)); ++at) {
    if (nanos >= kMaxTime / 10) return std::nullopt;
    nanos = (nanos * 10) + (at < std::ssize(digits) ? digits[at] - '0' : 0);
  }
  if (kept >= 0 && kept < std::ssize(digits)) {
    const bool beyond_half = digits.find_first_not_of('0', kept + 1) != std::string::npos;
    if (digits[kept] > '5' || (digits[kept] == '5' && (beyond_half || nanos % 2 == 1))) ++nanos;
  }
  return decimal->negative ? -nanos : nanos;
}

bool is_strict_scalar(std::string_view raw) {
  if (is_string(raw)) return !has_stray_backslash(raw);
  if (raw == "true" || raw == "false" || raw == "null") return true;
  const std::optional<Decimal> decimal = split_decimal(raw);
  return decimal && (decimal->before_point.size() == 1 || decimal->before_point.front() != '0');
}

bool append_compacted(Cursor& cursor, std::string& out, std::size_t depth) {
  if (depth > kMaxNesting) return false;
  bool strict = true;
  const auto append_item = [&] {
    if (!append_compacted(cursor, out, depth + 1)) {
      strict = false;
      cursor = {};
    }
    out += ',';
  };
  const char opener = cursor.peek();
  if (opener != '{' && opener != '[') {
    const std::string_view raw = cursor.value();
    out += raw;
    return is_strict_scalar(raw);
  }
  out += opener;
  if (opener == '[') {
    cursor.elements(append_item);
  } else {
    cursor.members([&](std::string_view key) {
      strict = strict && !has_stray_backslash(key);
      out.append("\"").append(key).append("\":");
      append_item();
    });
  }
  if (out.back() == ',') out.pop_back();
  out += opener == '[' ? ']' : '}';
  return strict && !cursor.failed();
}

}  // namespace

std::size_t escape_length(std::string_view text) {
  if (utf16_unit(text)) return 6;
  return text.size() >= 2 && kEscapeLetters.find(text[1]) != std::string_view::npos ? 2 : 0;
}

bool has_stray_backslash(std::string_view raw) {
  for (std::size_t at = raw.find('\\'); at != std::string_view::npos; at = raw.find('\\', at + 2)) {
    if (escape_length(raw.substr(at)) == 0) return true;
  }
  return false;
}

std::string to_text(std::string_view raw) {
  std::string_view rest = unquoted(raw);
  std::string text;
  bool has_half_a_pair = false;
  for (std::size_t at = rest.find('\\'); at != std::string_view::npos; at = rest.find('\\')) {
    text += rest.substr(0, at);
    rest.remove_prefix(at);
    std::size_t length = escape_length(rest);
    if (const std::optional<std::uint32_t> unit = utf16_unit(rest)) {
      const std::uint32_t next = utf16_unit(rest.substr(6)).value_or(0);
      const bool pair = (*unit & 0xFC00U) == 0xD800 && (next & 0xFC00U) == 0xDC00;
      append_utf8(text, pair ? 0x10000 + ((*unit & 0x3FFU) << 10U) + (next & 0x3FFU) : *unit);
      if (pair) length = 12;
      has_half_a_pair = has_half_a_pair || (!pair && (*unit & 0xF800U) == 0xD800);
    } else {
      text += length == 0 ? '\\' : kEscapedCharacters[kEscapeLetters.find(rest[1])];
    }
    rest.remove_prefix(std::max<std::size_t>(1, length));
  }
  text.append(rest);
  if (has_half_a_pair) text = trace::valid_utf8(text);
  return text;
}

std::optional<std::int64_t> to_integer(std::string_view raw) {
  constexpr std::size_t kMostSafeDigits = 18;  // These always fit in 63 bits.
  if (std::uint64_t plain = 0;
      !raw.empty() && raw.size() <= kMostSafeDigits && add_digits(raw, 0, plain) == raw.size()) {
    return static_cast<std::int64_t>(plain);
  }
  std::string_view text = unquoted(raw);
  const bool negative = skip(text, '-');
  if (text.ends_with(".0")) text.remove_suffix(2);
  const std::optional<std::uint64_t> bits = text.starts_with("0x")
                                                ? whole<std::uint64_t>(text.substr(2), 16)
                                                : whole<std::uint64_t>(text);
  if (!bits) return std::nullopt;
  return static_cast<std::int64_t>(negative ? 0 - *bits : *bits);
}

std::optional<double> to_double(std::string_view raw) { return whole<double>(unquoted(raw)); }

std::optional<trace::Nanos> microseconds_to_nanos(std::string_view raw) {
  // Nearly all times are at most 16 digits, with at most 3 decimals.
  const std::string_view text = unquoted(raw);
  std::uint64_t nanos = 0;
  const std::size_t digits = add_digits(text, 0, nanos);
  std::size_t at = digits;
  std::size_t decimals = 0;
  if (at + 1 < text.size() && text[at] == '.') {
    at = add_digits(text, at + 1, nanos);
    decimals = at - digits - 1;
  }
  for (std::size_t place = decimals; place < 3; ++place) nanos *= 10;
  if (at != text.size() || digits == 0 || digits > 16 || decimals > 3 || nanos >= kMaxTime) {
    return any_microseconds_to_nanos(text);
  }
  return static_cast<trace::Nanos>(nanos);
}

std::optional<std::string> compacted(std::string_view raw) {
  thread_local Tokenizer tokenizer;
  Cursor cursor = tokenizer.tokens(raw);
  std::string out;
  if (!append_compacted(cursor, out, 0) || !cursor.at_end()) return std::nullopt;
  return out;
}

}  // namespace tracewick::readers::json
