#include "readers/json/stream.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "readers/json/cursor.hpp"
#include "readers/json/limits.hpp"
#include "readers/json/scalars.hpp"

namespace tracewick::readers::json {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{16} << 10U;
constexpr std::size_t kShownBytes = 20;

bool ends_scalar(char c) { return c == ',' || c == '}' || c == ']' || is_space(c); }

}  // namespace

std::string expected_but_found(std::string_view expected, std::string_view rest) {
  std::string shown(rest.substr(0, std::min(kShownBytes, rest.find_first_of("\r\n", 1))));
  std::ranges::replace(shown, '\0', '?');
  return fmt::format("expected {} but found '{}'", expected, shown);
}

std::string_view Stream::ahead(std::size_t size) {
  if (buffer_.size() - at_ < size) {
    buffer_.erase(0, at_);
    buffer_offset_ += at_;
    at_ = 0;
    const std::size_t kept = buffer_.size();
    buffer_.resize(std::max(size, kBufferBytes));
    buffer_.resize(kept + input_->read(&buffer_[kept], buffer_.size() - kept));
  }
  return std::string_view(buffer_).substr(at_, size);
}

bool Stream::at_end() {
  while (has_byte() && (is_space(buffer_[at_]) || buffer_[at_] == '\0')) ++at_;
  return !has_byte();
}

char Stream::peek() {
  if (at_end()) throw CutOff();
  return buffer_[at_];
}

bool Stream::take(char token) {
  if (peek() != token) return false;
  ++at_;
  return true;
}

void Stream::expect(char token) {
  if (take(token)) return;
  const std::string cause = expected_but_found(fmt::format("'{}'", token), ahead(kShownBytes));
  throw bad_syntax(offset(), cause);
}

std::string Stream::value() {
  std::string raw;
  pass_value(&raw);
  return raw;
}

void Stream::pass_string(std::string* copy) {
  const std::uint64_t start = offset();
  for (bool escaped = false;;) {
    if (!has_byte()) throw CutOff();
    const char c = buffer_[at_++];
    if (copy != nullptr) *copy += c;
    if (c == '"' && !escaped) return;
    escaped = c == '\\' && !escaped;
    if (offset() - start > kMaxValueBytes) throw too_long(start);
  }
}

void Stream::pass_value(std::string* copy) {
  if (ends_scalar(peek())) {
    const std::string cause = expected_but_found("a value", ahead(kShownBytes));
    throw bad_syntax(offset(), cause);
  }
  const std::uint64_t start = offset();
  for (std::size_t depth = 0;;) {
    if (!has_byte()) throw CutOff();
    const char c = buffer_[at_];
    if (depth == 0 && ends_scalar(c)) return;
    ++at_;
    if (copy != nullptr) {
      *copy += c;
      if (copy->size() > kMaxValueBytes) throw too_long(start);
    }
    if (c == '"') {
      pass_string(copy);
      if (depth == 0) return;
    } else if (c == '{' || c == '[') {
      if (++depth > kMaxNesting) throw too_deep(offset());
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return;
    }
  }
}

void Stream::members(const std::function<void(const std::string& key)>& visit) {
  expect('{');
  while (peek() == '"') {
    const std::string key = to_text(value());
    expect(':');
    visit(key);
    if (!take(',')) break;
  }
  expect('}');
}

void Stream::elements(const std::function<void()>& visit) {
  expect('[');
  while (peek() != ']') {
    visit();
    if (!take(',')) break;
  }
  expect(']');
}

std::size_t Stream::read(char* into, std::size_t size) {
  const std::size_t buffered = buffer_.copy(into, size, at_);
  at_ += buffered;
  const std::size_t fresh = input_->read(into + buffered, size - buffered);
  buffer_offset_ += fresh;
  return buffered + fresh;
}

bool Stream::read_line(std::string& into) {
  while (has_byte()) {
    const std::size_t end = std::min(buffer_.find('\n', at_), buffer_.size());
    if (into.size() < kMaxValueBytes) into.append(buffer_, at_, end - at_);
    at_ = std::min(end + 1, buffer_.size());
    if (end < buffer_.size()) return true;
  }
  return false;
}

void Stream::put_back(std::string_view bytes) {
  buffer_offset_ = offset() - bytes.size();
  buffer_.replace(0, at_, bytes);
  at_ = 0;
}

}  // namespace tracewick::readers::json
