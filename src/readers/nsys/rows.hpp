#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "readers/nsys/library.hpp"

namespace tracewick::readers::nsys {

/// One value, copied out of SQLite.
struct Cell {
  std::int64_t value = 0;  ///< A number, or the offset of a text or blob.
  std::uint32_t size = 0;  ///< The length of a text or blob.
  bool is_number = false;
};

class Row {
 public:
  Row(std::span<const Cell> cells, std::string_view bytes) : cells_(cells), bytes_(bytes) {}

  /// Nothing for a null, or for a value of another type.
  [[nodiscard]] std::optional<std::int64_t> integer(int column) const {
    const Cell& cell = cells_[column];
    return cell.is_number ? std::optional(cell.value) : std::nullopt;
  }
  /// A text or a blob.
  [[nodiscard]] std::string_view bytes(int column) const {
    const Cell& cell = cells_[column];
    return cell.size == 0 ? std::string_view() : bytes_.substr(cell.value, cell.size);
  }

 private:
  std::span<const Cell> cells_;
  std::string_view bytes_;
};

/// Rows of one width, which outlive the statement that gave them.
class Rows {
 public:
  void reset(std::size_t width) {
    width_ = width;
    cells_.clear();
    bytes_.clear();
  }

  void add(sqlite::Value* value) {
    Cell& cell = cells_.emplace_back();
    const sqlite::Type type = library_->value_type(value);
    if (type <= sqlite::Type::kFloat) {
      cell.value = library_->value_int64(value);
      cell.is_number = true;
    } else if (type != sqlite::Type::kNull) {
      const char* const start = library_->value_blob(value);
      if (start == nullptr) return;
      cell.value = std::ssize(bytes_);
      cell.size = static_cast<std::uint32_t>(library_->value_bytes(value));
      bytes_.append(start, cell.size);
    }
  }

  [[nodiscard]] std::size_t cells() const { return cells_.size(); }
  [[nodiscard]] std::size_t size() const { return cells_.size() / width_; }
  [[nodiscard]] std::size_t text_bytes() const { return bytes_.size(); }
  Row operator[](std::size_t at) const {
    return {std::span(cells_).subspan(at * width_, width_), bytes_};
  }

 private:
  const sqlite::Library* library_ = &sqlite::library();
  std::size_t width_ = 1;
  std::vector<Cell> cells_;
  std::string bytes_;
};

}  // namespace tracewick::readers::nsys
