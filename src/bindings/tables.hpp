#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <vector>

#include "analysis/table.hpp"

namespace tracewick::bindings {

namespace nb = nanobind;

using Paths = std::vector<std::filesystem::path>;

/// `{table: [{column: value}]}`
inline nb::dict to_python(const analysis::Tables& tables) {
  nb::dict document;
  for (const analysis::Table& table : tables) {
    std::vector<nb::object> keys;
    keys.reserve(table.columns.size());
    for (const std::string& column : table.columns) keys.push_back(nb::cast(column));
    nb::list rows;
    for (const std::vector<analysis::Cell>& cells : table.rows) {
      const nb::dict row;
      for (std::size_t at = 0; at < keys.size(); ++at) row[keys[at]] = nb::cast(cells[at]);
      rows.append(row);
    }
    document[table.name.c_str()] = rows;
  }
  return document;
}

template <typename Analyse>
nb::dict without_gil(const Analyse& analyse) {
  analysis::Tables tables;
  {
    const nb::gil_scoped_release released;
    tables = analyse();
  }
  return to_python(tables);
}

}  // namespace tracewick::bindings
