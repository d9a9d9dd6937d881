#pragma once

#include <cxxabi.h>
#include <malloc.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include "analysis/table_types.hpp"

namespace tracewick::bindings {

namespace nb = nanobind;

using Paths = std::vector<std::filesystem::path>;

/// `{table: [{column: value}]}`
inline nb::dict to_python(analysis::Tables tables) {
  constexpr std::size_t kLongTable = 50'000;
  nb::dict document;
  for (analysis::Table& each : tables) {
    const analysis::Table table = std::move(each);
    // Python cannot reuse what the readers' threads and the tables before this one have freed.
    if (table.size >= kLongTable) malloc_trim(0);
    std::vector<nb::object> keys;
    keys.reserve(table.columns.size());
    for (const trace::Column& column : table.columns) keys.push_back(nb::cast(column.name));
    nb::list rows;
    std::vector<trace::Cell> cells;
    // Neighbouring rows share the objects of equal values, which saves much of a long table's
    // memory.
    std::vector<trace::Cell> above(keys.size());
    std::vector<nb::object> values(keys.size(), nb::none());
    for (std::size_t position = 0; position < table.size; ++position) {
      table.read(position, cells);
      const nb::dict row;
      for (std::size_t at = 0; at < keys.size(); ++at) {
        if (cells[at] != std::exchange(above[at], cells[at])) values[at] = nb::cast(cells[at]);
        row[keys[at]] = values[at];
      }
      rows.append(row);
    }
    document[table.name.c_str()] = rows;
  }
  return document;
}

/// `{table: (row type, [(column, type, nullable)])}`, from which Python's types are generated.
inline nb::dict schema_of(const analysis::Tables& tables) {
  constexpr auto kTypes = std::to_array({"bool", "int", "float", "str"});
  nb::dict schema;
  for (const analysis::Table& table : tables) {
    nb::list columns;
    for (const auto& [name, type, nullable] : table.columns) {
      columns.append(nb::make_tuple(name, kTypes[static_cast<std::size_t>(type)], nullable));
    }
    const std::unique_ptr<char, void (*)(void*)> row(
        abi::__cxa_demangle(table.row_type->name(), nullptr, nullptr, nullptr), std::free);
    schema[table.name.c_str()] = nb::make_tuple(std::strrchr(row.get(), ':') + 1, columns);
  }
  return schema;
}

template <typename Analyse>
nb::dict without_gil(const Analyse& analyse) {
  analysis::Tables tables;
  {
    const nb::gil_scoped_release released;
    tables = analyse();
  }
  return to_python(std::move(tables));
}

}  // namespace tracewick::bindings
