#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "readers/json/input.hpp"

namespace tracewick::readers::json {

/// The text ended too early. What was read before that is still valid.
struct CutOff : std::exception {};

/// Reads the outer levels of a document of any size, one byte at a time and in bounded memory.
/// The long arrays inside go to `read_records`. Throws `CutOff` and `BadInput`.
class Stream {
 public:
  explicit Stream(std::unique_ptr<Input> text) : input_(std::move(text)) {}

  [[nodiscard]] std::uint64_t offset() const { return buffer_offset_ + at_; }
  /// The next `size` bytes, or all that are left.
  std::string_view ahead(std::size_t size);
  /// Skips white space. Zero bytes count as such, because a crash can leave them.
  bool at_end();
  char peek();
  bool take(char token);
  void expect(char token);

  /// The raw text of the next value.
  std::string value();
  void skip_value() { pass_value(nullptr); }

  /// `visit` must take the value.
  void members(const std::function<void(const std::string& key)>& visit);
  void elements(const std::function<void()>& visit);

  /// Takes bytes as they are; fewer than `size` only at the end.
  std::size_t read(char* into, std::size_t size);
  /// Appends a line without its line feed, and returns whether it had one. The part of a line
  /// beyond `kMaxValueBytes` is skipped.
  bool read_line(std::string& into);
  [[nodiscard]] bool input_was_cut() const { return input_->was_cut(); }
  /// Pushes back the last bytes that `read` gave, so that they are read again.
  void put_back(std::string_view bytes);

 private:
  bool has_byte() { return at_ < buffer_.size() || !ahead(1).empty(); }
  void pass_value(std::string* copy);
  void pass_string(std::string* copy);

  std::unique_ptr<Input> input_;
  std::string buffer_;
  std::size_t at_ = 0;
  std::uint64_t buffer_offset_ = 0;
};

/// For errors: "expected X but found 'Y'", with the first bytes of `rest` as Y.
std::string expected_but_found(std::string_view expected, std::string_view rest);

}  // namespace tracewick::readers::json
