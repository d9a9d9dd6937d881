#include "readers/json/mend.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "readers/json/cursor.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"
#include "trace/text.hpp"

namespace tracewick::readers::json {
namespace {

using Outcome = Extent::Outcome;

/// The next character that is not white space, or zero at the end. Moves `at` behind it.
char next_token(std::string_view text, std::size_t& at) {
  at = skip_space(text, at);
  return at < text.size() ? text[at++] : '\0';
}

/// Whether `"key":` comes next.
bool key_follows(std::string_view text, std::size_t at) {
  constexpr std::size_t kLongestKey = 100;
  if (next_token(text, at) != '"') return false;
  const std::size_t length = text.substr(at, kLongestKey).find_first_of("\"\\,{}\n");
  if (length == kNowhere || text[at + length] != '"') return false;
  at += length + 1;
  return next_token(text, at) == ':';
}

/// The start of the record that follows the `}` at `closer`.
std::size_t record_after(std::string_view text, std::size_t closer) {
  std::size_t at = closer + 1;
  const bool found =
      next_token(text, at) == ',' && next_token(text, at) == '{' && key_follows(text, at);
  return found ? at - 1 : kNowhere;
}

enum class Place : unsigned char { kKey, kMember, kElement };

/// Whether a string in this place can end just before `at`.
bool string_can_end(std::string_view text, std::size_t at, Place place) {
  const char next = next_token(text, at);
  if (at == text.size() && next == '\0') return true;
  if (place == Place::kKey) return next == ':';
  if (next == ',') return place == Place::kElement || key_follows(text, at);
  if (next != (place == Place::kMember ? '}' : ']')) return false;
  const char after = next_token(text, at);
  return after == ',' || after == '}' || after == ']' || after == '\0';
}

/// `content` is escaped already, except for its invalid UTF-8.
void append_string(const std::string& content, std::string& out) {
  const std::string valid = trace::valid_utf8(content);
  for (std::size_t at = 0; at < valid.size(); ++at) {
    // `valid_utf8` writes a bad byte as `\xNN`, and JSON needs that backslash escaped.
    if (valid[at] == '\\') out += valid[++at] == 'x' ? "\\\\" : "\\";
    out += valid[at];
  }
  out += '"';
}

/// Copies the string whose content starts at `at`, and moves `at` behind it. Fails if the string
/// would swallow the start of the next record.
bool mend_string(std::string_view text, std::size_t& at, Place place, Mended& mended) {
  std::string content;
  const std::size_t start = at;
  for (; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      if (string_can_end(text, at + 1, place)) break;
      content += "\\\"";
    } else if (c == '\\') {
      // A Windows path may end in a backslash, which then seems to escape the closing quote.
      const bool is_last = text.substr(at, 3) == "\\\"," && key_follows(text, at + 3);
      const bool is_stray = is_last || escape_length(text.substr(at)) == 0;
      content += is_stray ? "\\\\" : text.substr(at++, 2);
    } else if (static_cast<unsigned char>(c) < ' ') {
      content += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else if (c == '}' && record_after(text, at) != kNowhere) {
      mended.changed = true;
      return false;
    } else {
      content += c;
    }
  }
  const std::size_t size_before = mended.text.size();
  append_string(content, mended.text);
  ++at;
  if (at <= text.size() && mended.text.size() - size_before != at - start) mended.changed = true;
  return true;
}

/// Tracks the open brackets and the last character that was not white space.
class Nesting {
 public:
  [[nodiscard]] Place place() const {
    if (open_.ends_with('[')) return Place::kElement;
    return previous_ == ':' ? Place::kMember : Place::kKey;
  }

  [[nodiscard]] bool awaits_argument() const {
    return open_.size() > 1 && place() == Place::kMember;
  }

  /// Takes a character outside strings. `kCutOff` means that the record goes on.
  Outcome take(char c) {
    if (c == '{' || c == '[') {
      // A value needs a key: this is the next record, so ours never closed.
      if (!open_.empty() && place() == Place::kKey) return Outcome::kBroken;
      open_ += c;
      if (open_.size() > kMaxNesting + 2) return Outcome::kTooDeep;
    } else if (c == '}' || c == ']') {
      if (!open_.ends_with(c == '}' ? '{' : '[')) return Outcome::kBroken;
      open_.pop_back();
      if (open_.empty()) return Outcome::kClosed;
    }
    if (!is_space(c)) previous_ = c;
    return Outcome::kCutOff;
  }

 private:
  std::string open_;
  char previous_ = '\0';
};

/// Kineto writes some arguments without quotes, even if they are empty or contain spaces or colons.
/// If the value at `at` is like that, this quotes it and moves `at` past it. `end` is where the
/// previous search stopped, so that a run of colons is searched only once.
bool quote_bare_text(std::string_view text, std::size_t& at, std::size_t& end, Mended& mended) {
  const std::size_t start = skip_space(text, at);
  if (end < start) end = text.find_first_of(",{}[]\"\\\n", start);
  if (end == kNowhere || std::string_view(",}\n").find(text[end]) == kNowhere) return false;
  std::string_view bare = text.substr(start, end - start);
  while (!bare.empty() && is_space(bare.back())) bare.remove_suffix(1);
  if (!bare.empty() && bare.find_first_of(" :") == kNowhere) return false;
  mended.text += '"';
  append_string(std::string(bare), mended.text);
  mended.changed = true;
  at = end;
  return true;
}

/// The position behind the string whose content starts at `at`, or beyond the text.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

}  // namespace

std::size_t skip_space(std::string_view text, std::size_t at) {
  while (at < text.size() && is_space(text[at])) ++at;
  return at;
}

std::size_t last_record_start(std::string_view text, std::string_view usual_start) {
  constexpr int kMostCandidates = 32;
  std::size_t last = kNowhere;
  int tries = kMostCandidates;
  for (std::size_t at = text.rfind('}'); at != kNowhere && at != 0; at = text.rfind('}', at - 1)) {
    const std::size_t start = record_after(text, at);
    if (start == kNowhere) continue;
    if (text.substr(start).starts_with(usual_start)) return start;
    if (last == kNowhere) last = start;
    if (--tries == 0) break;
  }
  return last;
}

std::size_t next_record_border(std::string_view text) {
  for (std::size_t closer = text.find('}'); closer != kNowhere;
       closer = text.find('}', closer + 1)) {
    if (const std::size_t start = record_after(text, closer); start != kNowhere) return start;
    std::size_t at = closer + 1;
    if (next_token(text, at) != ']') continue;
    const std::size_t bracket = at - 1;
    const char next = next_token(text, at);
    if (next == ',' ? key_follows(text, at) : skip_space(text, at) == text.size()) return bracket;
  }
  return kNowhere;
}

Extent measure_record(std::string_view text) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at++];
    if (c == '"') {
      at = skip_space(text, end_of_string(text, at));
      // Stop here, or one stray quote would swap the inside and outside of all later strings.
      if (at < text.size() && std::string_view(",:]}").find(text[at]) == kNowhere) {
        return {Outcome::kBroken, at};
      }
    } else if (c == '{' || c == '[') {
      if (++depth > kMaxNesting + 2) return {Outcome::kTooDeep, at};
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return {Outcome::kClosed, at};
    }
  }
  return {Outcome::kCutOff, text.size()};
}

Mended mend_record(std::string_view text) {
  Mended mended;
  Nesting nesting;
  Outcome outcome = Outcome::kCutOff;
  std::size_t at = 0;
  std::size_t end_of_bare_text = 0;
  while (at < text.size() && outcome == Outcome::kCutOff) {
    const char c = text[at++];
    mended.text += c;
    const bool fits = c != '"' || mend_string(text, at, nesting.place(), mended);
    outcome = fits ? nesting.take(c) : Outcome::kBroken;
    if (c == ':' && nesting.awaits_argument() &&
        quote_bare_text(text, at, end_of_bare_text, mended)) {
      nesting.take('"');
    }
  }
  mended.extent = {outcome, std::min(at, text.size())};
  return mended;
}

}  // namespace tracewick::readers::json
