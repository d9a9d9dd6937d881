#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "readers/json/limits.hpp"

namespace tracewick::readers::json {

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

/// Walks over the tokens of a text, and hands out values as the raw text that spells them.
/// After a syntax error it stands at the end and says `failed`.
class Cursor {
 public:
  /// A cursor that has already failed.
  Cursor() = default;
  /// `starts` has `count` offsets of tokens, and then the size of the text.
  Cursor(const char* text, const std::uint32_t* starts, std::size_t count)
      : text_(text), at_(starts), end_(starts + count), failed_(false) {}

  [[nodiscard]] bool failed() const { return failed_; }
  [[nodiscard]] bool nested_too_deep() const { return too_deep_; }
  [[nodiscard]] bool at_end() const { return at_ == end_; }
  /// The offset of the next token or, after a failure, of the wrong token.
  [[nodiscard]] std::size_t offset() const { return failed_ ? failed_at_ : *at_; }
  [[nodiscard, gnu::always_inline]] char peek() const { return at_ != end_ ? text_[*at_] : '\0'; }

  [[gnu::always_inline]] bool take(char token) {
    if (peek() != token) return false;
    ++at_;
    return true;
  }

  /// Any value; a string keeps its quotes. Only the brackets of a nested value are checked.
  [[gnu::always_inline]] std::string_view value() {
    const std::uint32_t* const start = at_;
    const Token token = kTokens[static_cast<unsigned char>(peek())];
    if (token == Token::kScalar) [[likely]] {
      return since(at_++);
    }
    token == Token::kOpener ? skip_nested() : fail();
    return failed_ ? std::string_view() : since(start);
  }

  /// Calls `visit(key)`, which must take the value, for each member of an object.
  /// Returns the text of the object.
  template <typename Visit>
  [[gnu::always_inline]] std::string_view members(Visit&& visit) {
    const std::uint32_t* const start = at_;
    if (!take('{')) fail();
    while (peek() == '"') {
      const std::string_view quoted = since(at_++);
      if (!take(':')) {
        fail();
        break;
      }
      visit(std::string_view(quoted.begin() + 1, quoted.end() - 1));
      if (!take(',')) break;
    }
    if (!take('}')) fail();
    return failed_ ? std::string_view() : since(start);
  }

  /// Calls `visit()`, which must take the value, for each element of an array.
  template <typename Visit>
  void elements(Visit&& visit) {
    if (!take('[')) fail();
    while (!at_end() && peek() != ']') {
      visit();
      if (!take(',')) break;
    }
    if (!take(']')) fail();
  }

 private:
  enum class Token : std::uint8_t { kScalar, kOpener, kNoValue };
  /// By a token's first byte.
  static constexpr auto kTokens = [] {
    std::array<Token, 256> tokens{};
    tokens['{'] = tokens['['] = Token::kOpener;
    tokens['}'] = tokens[']'] = tokens[','] = tokens[':'] = tokens[0] = Token::kNoValue;
    return tokens;
  }();
  static constexpr auto kDepthChanges = [] {
    std::array<std::ptrdiff_t, 256> changes{};
    changes['{'] = changes['['] = 1;
    changes['}'] = changes[']'] = -1;
    return changes;
  }();

  // All is inlined, so that a local cursor's address never escapes and it stays in registers.
  [[nodiscard, gnu::always_inline]] std::string_view since(const std::uint32_t* start) const {
    const char* end = text_ + *at_;
    while (static_cast<unsigned char>(end[-1]) <= ' ' && is_space(end[-1])) --end;
    return {text_ + *start, end};
  }

  [[gnu::always_inline]] void skip_nested() {
    std::size_t depth = 0;
    const std::uint32_t* at = at_;
    do {
      depth += kDepthChanges[static_cast<unsigned char>(text_[*at++])];
    } while (depth - 1 < kMaxNesting && at != end_);
    too_deep_ = depth > kMaxNesting;
    if (depth != 0) return fail();
    at_ = at;
  }

  [[gnu::always_inline]] void fail() {
    if (!failed_) failed_at_ = *at_;
    failed_ = true;
    at_ = end_;
  }

  const char* text_ = nullptr;
  const std::uint32_t* at_ = nullptr;
  const std::uint32_t* end_ = nullptr;
  std::size_t failed_at_ = 0;
  bool failed_ = true;
  bool too_deep_ = false;
};

/// Finds tokens with simdjson's first stage, which picks its SIMD kernel at run time and checks
/// strings and UTF-8. simdjson's own walkers cannot go on after a damaged event.
class Tokenizer {
 public:
  Tokenizer();
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  Tokenizer(Tokenizer&&) = delete;
  Tokenizer& operator=(Tokenizer&&) = delete;
  ~Tokenizer();

  /// Valid until the next call. It has failed if the text is blank, is not UTF-8, ends inside a
  /// string or has a control character in one.
  Cursor tokens(std::string_view text);

 private:
  struct Kernel;
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace tracewick::readers::json
