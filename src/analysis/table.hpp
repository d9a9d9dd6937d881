#pragma once

#include <cassert>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tracewick::analysis {

/// `std::monostate` is null.
using Cell = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

template <typename Value>
Cell to_cell(const Value& value) {
  if constexpr (std::is_same_v<Value, bool> || std::is_same_v<Value, Cell>) {
    return value;
  } else if constexpr (std::is_integral_v<Value>) {
    return static_cast<std::int64_t>(value);
  } else if constexpr (std::is_floating_point_v<Value>) {
    return static_cast<double>(value);
  } else {
    return std::string(value);
  }
}

template <typename Value>
Cell to_cell(const std::optional<Value>& value) {
  return value ? to_cell(*value) : Cell{};
}

inline Cell text_or_null(const std::string& text) { return text.empty() ? Cell{} : Cell{text}; }

/// The answer to one question. Its name and columns are the keys of the JSON report.
struct Table {
  std::string name;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;

  template <typename... Values>
  void add(const Values&... values) {
    assert(sizeof...(values) == columns.size());
    rows.push_back({to_cell(values)...});
  }

  /// Largest first, by a column of integers. Equal rows keep their order.
  void rank_by(std::string_view column);

  void take_rows(Table& other) {
    for (std::vector<Cell>& row : other.rows) rows.push_back(std::move(row));
    other.rows.clear();
  }
};

using Tables = std::vector<Table>;

}  // namespace tracewick::analysis
