#pragma once

// A table is a list of structs. The names and types in a struct's `TRACEWICK_FIELDS` are its
// columns in JSON, Arrow and Python's `report/model/tables.py`. A name ends with its unit, such as
// `_ns`.

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeinfo>
#include <variant>
#include <vector>

#include "trace/fields.hpp"
#include "trace/part.hpp"

namespace tracewick::trace {

/// A point in time on the clock of the row's process. The report moves it to the job's clock.
struct Moment {
  Moment(Nanos time = 0) : ns(time) {}  // NOLINT(google-explicit-constructor)
  Nanos ns;
  TRACEWICK_FIELDS(ns)
};

/// The columns that identify a row's process. Only `process` is unique.
struct Owner {
  ProcessId process{};
  std::int64_t pid = 0;
  std::optional<std::int64_t> rank;
  TRACEWICK_FIELDS(process, pid, rank)
};

inline Owner owner_of(const Process& process) { return {process.id, process.pid, process.rank}; }

inline constexpr std::string_view kNoPrefix;

// NOLINTBEGIN(readability-redundant-parentheses): it sees some around a reference parameter.
/// A duration for each enumerator, in columns such as `idle_host_ns` for the label `host`.
template <const auto& kNames, const std::string_view& kPrefix = kNoPrefix>
struct TimesBy {
  std::array<Nanos, kNames.size()> times{};
  TRACEWICK_FIELDS(times)

  Nanos& operator[](auto which) { return times[static_cast<std::size_t>(which)]; }
  Nanos operator[](auto which) const { return times[static_cast<std::size_t>(which)]; }
  static std::string column(std::size_t at) {
    return std::string(kPrefix).append(kNames[at]).append("_ns");
  }
};
// NOLINTEND(readability-redundant-parentheses)

using Text = std::optional<std::string>;
using Number = std::optional<std::int64_t>;

inline Text text_or_null(std::string_view text) { return text.empty() ? Text() : Text(text); }
inline Number unless_zero(std::int64_t value) { return value == 0 ? Number() : value; }

enum class ColumnType : std::uint8_t { kBool, kInteger, kReal, kText };

struct Column {
  std::string name;
  ColumnType type = ColumnType::kInteger;
  bool nullable = false;
};

/// The alternatives are null, and then the `ColumnType`s in order. Text points into the row.
using Cell = std::variant<std::monostate, bool, std::int64_t, double, std::string_view>;

/// A field's value as one of the types of `Cell`. An enumerator becomes its label.
template <typename Field>
auto plain_value(const Field& field) {
  if constexpr (std::is_same_v<Field, bool> || std::is_same_v<Field, double>) {
    return field;
  } else if constexpr (std::is_same_v<Field, Moment>) {
    return field.ns;
  } else if constexpr (std::is_integral_v<Field> || std::is_same_v<Field, ProcessId>) {
    return static_cast<std::int64_t>(field);
  } else if constexpr (std::is_enum_v<Field>) {
    return label_of(field);
  } else if constexpr (kIs<Field, std::optional>) {
    return field ? std::optional(plain_value(*field)) : std::nullopt;
  } else {
    return std::string_view(field);
  }
}

template <typename Field>
Column column_for(std::string_view name) {
  if constexpr (kIs<Field, std::optional>) {
    return {std::string(name), column_for<typename Field::value_type>(name).type, true};
  } else {
    return {std::string(name), static_cast<ColumnType>(Cell(plain_value(Field{})).index() - 1)};
  }
}

/// Calls `visit` with each field that is a column. A field that has fields of its own, such as an
/// `Owner`, is flattened into them.
template <typename Field>
void for_each_column(Field& field, const auto& visit) {
  using Plain = std::remove_const_t<Field>;
  if constexpr (requires { Plain::column(0); }) {
    for (auto& time : field.times) visit(time);
  } else if constexpr (HasFields<Plain> && !std::is_same_v<Plain, Moment>) {
    field.with_fields([&visit](auto&... inner) { (for_each_column(inner, visit), ...); });
  } else {
    visit(field);
  }
}

template <typename Field>
void add_columns(const Field& field, std::string_view name, std::vector<Column>& columns) {
  if constexpr (requires { Field::column(0); }) {
    for (std::size_t at = 0; at < field.times.size(); ++at) columns.push_back({Field::column(at)});
  } else if constexpr (HasFields<Field> && !std::is_same_v<Field, Moment>) {
    std::string_view names = Field::kFieldNames;
    field.with_fields(
        [&](const auto&... inner) { (add_columns(inner, take_field_name(names), columns), ...); });
  } else {
    columns.push_back(column_for<Field>(name));
  }
}

/// In the order of `for_each_column`.
template <typename Row>
std::vector<Column> columns_of() {
  std::vector<Column> columns;
  add_columns(Row{}, "", columns);
  return columns;
}

/// Takes a process's time to the job's clock.
using ToJobClock = std::function<Nanos(ProcessId, Nanos)>;

/// A table whose row type is erased, for the code that presents it.
class Table {
 public:
  template <HasFields Row>
  Table(std::string title, std::vector<Row> rows)
      : name(std::move(title)),
        columns(columns_of<Row>()),
        row_type(&typeid(Row)),
        size(rows.size()) {
    const auto held = std::make_shared<std::vector<Row>>(std::move(rows));
    read = [held](std::size_t at, std::vector<Cell>& cells) {
      cells.clear();
      for_each_column((*held)[at],
                      [&](const auto& field) { cells.push_back(cell_of(plain_value(field))); });
    };
    move_moments = [held](const ToJobClock& moved) {
      for (Row& row : *held) move_moments_of(row, moved);
    };
  }

  std::string name;
  std::vector<Column> columns;
  const std::type_info* row_type;
  std::size_t size;
  /// Replaces `cells` with those of one row.
  std::function<void(std::size_t at, std::vector<Cell>& cells)> read;
  std::function<void(const ToJobClock&)> move_moments;

 private:
  template <typename Value>
  static Cell cell_of(const Value& value) {
    if constexpr (kIs<Value, std::optional>) {
      return value ? Cell(*value) : Cell();
    } else {
      return value;
    }
  }

  /// Relies on a row's process column coming before its `Moment` columns.
  template <typename Row>
  static void move_moments_of(Row& row, const ToJobClock& moved) {
    std::optional<ProcessId> process;
    for_each_column(row, [&]<typename Field>(Field& field) {
      if constexpr (std::is_same_v<Field, ProcessId>) {
        process = field;
      } else if constexpr (std::is_same_v<Field, Moment>) {
        if (process) field = moved(*process, field.ns);
      } else if constexpr (std::is_same_v<Field, std::optional<Moment>>) {
        if (process && field) field = moved(*process, field->ns);
      }
    });
  }
};

using Tables = std::vector<Table>;

/// Largest first. Equal rows keep their order.
template <typename Row>
std::vector<Row> ranked(std::vector<Row> rows, const auto& figure) {
  std::ranges::stable_sort(rows, std::greater{}, figure);
  return rows;
}

}  // namespace tracewick::trace
