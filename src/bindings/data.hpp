#pragma once

// Hands tables and slices to Python through Arrow's C interface.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "bindings/dataset.hpp"
#include "bindings/tables.hpp"
#include "readers/open.hpp"
#include "writers/arrow/stream.hpp"
#include "writers/narrowed.hpp"

namespace tracewick::bindings {

/// Follows Arrow's PyCapsule protocol: we release the struct unless a consumer has moved it out.
template <typename Struct>
nanobind::capsule capsule_of(const Struct& value, const char* name) {
  return {new Struct(value), name, [](void* pointer) noexcept {
            const std::unique_ptr<Struct> owned(static_cast<Struct*>(pointer));
            arrow::release_if_held(*owned);
          }};
}

/// Up to `limit` rows of the first batch as `{column: value}`, and that batch's row count.
inline std::pair<nanobind::list, std::size_t> head_of(const arrow::Table& table,
                                                      std::size_t limit) {
  namespace nb = nanobind;
  arrow::SharedBatch batch;
  {
    const nb::gil_scoped_release released;
    batch = first_batch(table);
  }
  const std::size_t size = batch ? batch->front().size() : 0;
  std::vector<nb::object> keys;
  keys.reserve(table.fields.size());
  for (const arrow::Field& field : table.fields) keys.push_back(nb::cast(field.name));
  nb::list rows;
  for (std::size_t at = 0; at < std::min(size, limit); ++at) {
    const nb::dict row;
    for (std::size_t key = 0; key < keys.size(); ++key)
      row[keys[key]] = nb::cast((*batch)[key][at]);
    rows.append(row);
  }
  return {rows, size};
}

inline void define_data(nanobind::module_& module) {
  namespace nb = nanobind;
  arrow::wait_for_scan = [](const std::function<void()>& wait) {
    std::optional<nb::gil_scoped_release> released;
    if (nb::is_alive() && PyGILState_Check() != 0) released.emplace();
    wait();
  };
  using Files = std::vector<std::filesystem::path>;
  const nb::call_guard<nb::gil_scoped_release> released;

  nb::class_<arrow::Table>(module, "ArrowTable")
      .def("with_rows", &with_rows)
      .def_ro("name", &arrow::Table::name)
      .def_prop_ro("columns",
                   [](const arrow::Table& table) {
                     nb::list names;
                     for (const arrow::Field& field : table.fields) names.append(field.name);
                     return names;
                   })
      .def("schema",
           [](const arrow::Table& table) {
             return capsule_of(arrow::export_schema(table.fields), "arrow_schema");
           })
      .def("stream",
           [](const arrow::Table& table) {
             return capsule_of(arrow::export_stream(table), "arrow_array_stream");
           })
      .def("head", &head_of);

  nb::class_<Dataset>(module, "Dataset")
      .def_static(
          "open",
          [](const Files& paths) {
            return Dataset(readers::find_trace(paths), std::make_shared<trace::Progress>());
          },
          released)
      .def_static(
          "open_cut",
          [](const Files& paths, const writers::Cut& cut, const std::filesystem::path& output,
             const std::shared_ptr<trace::Progress>& progress) {
            return Dataset(narrowed(readers::find_trace(paths), cut, output, *progress), progress);
          },
          released)
      .def("event_tables", &Dataset::event_tables)
      .def("report_tables", &Dataset::report_tables)
      .def("known_losses", [](const Dataset& dataset) {
        return nb::object(
            without_gil([&] { return trace::Tables{dataset.known_losses()}; })["losses"]);
      });
}

}  // namespace tracewick::bindings
