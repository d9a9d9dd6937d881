#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "readers/json/scalars.hpp"

namespace tracewick::readers::json {

/// For the small, rare parts of a file. It refers to the raw text and is split one level deep.
/// Whatever is missing or malformed reads as empty.
class Value {
 public:
  using Child = std::pair<std::string_view, std::string_view>;  ///< Key, if any, and raw value.

  explicit Value(std::string_view raw);

  /// Whether the text was one whole object or array.
  [[nodiscard]] bool is_sound() const { return is_sound_; }
  [[nodiscard]] const std::vector<Child>& children() const { return children_; }
  [[nodiscard]] std::string_view raw(std::string_view key) const;

  Value operator[](std::string_view key) const { return Value(raw(key)); }
  [[nodiscard]] std::vector<Value> list(std::string_view key) const;
  [[nodiscard]] std::string text(std::string_view key) const { return to_text(raw(key)); }
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key) const {
    return to_integer(raw(key));
  }

 private:
  std::vector<Child> children_;
  bool is_sound_ = false;
};

}  // namespace tracewick::readers::json
