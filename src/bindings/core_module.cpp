// tracewick._core: the reading half. A traced process never loads it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <vector>

#include "analysis/diff/diff.hpp"
#include "analysis/overview.hpp"
#include "analysis/report.hpp"
#include "analysis/status/status.hpp"
#include "bindings/data.hpp"
#include "bindings/stages.hpp"
#include "bindings/tables.hpp"
#include "bindings/unpickling.hpp"
#include "bindings/viewer.hpp"
#include "pruning/pruner.hpp"
#include "readers/open.hpp"
#include "readers/wick/wick.hpp"
#include "trace/error.hpp"
#include "writers/export.hpp"

namespace tracewick::bindings {
namespace {

struct WrittenRow {
  std::uint64_t processes = 0, slices = 0;
  TRACEWICK_FIELDS(processes, slices)
};

analysis::Tables tables_of(const writers::Exported& exported) {
  return {{"written", std::vector<WrittenRow>{{exported.processes, exported.slices}}},
          analysis::losses_table(exported.losses)};
}

/// An answer about no files has every table and column.
nb::dict schemas() {
  trace::Progress unseen;
  const nb::dict all;
  all["Report"] = schema_of(analysis::report({}, unseen));
  all["Diff"] = schema_of(analysis::diff({}, {}, unseen));
  all["Status"] = schema_of(analysis::status::status({}, unseen));
  all["Export"] = schema_of(tables_of({}));
  all["Flame"] = schema_of(view::CallTree().tables(0));
  all["View"] = schema_of(ViewTables().tables());
  return all;
}

void define_export(nb::module_& module) {
  using Time = std::optional<trace::Nanos>;
  nb::class_<writers::Cut>(module, "Cut")
      .def(nb::init<Time, Time, std::optional<writers::Numbers>, std::vector<writers::Numbers>>(),
           nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg());
  nb::enum_<writers::Format>(module, "Format")
      .value("PERFETTO", writers::Format::kPerfetto)
      .value("CHROME", writers::Format::kChrome)
      .value("CHROME_GZIP", writers::Format::kChromeGzip)
      .value("FOLDED", writers::Format::kFolded);
  module.def("export", [](const Paths& paths, const writers::Cut& cut, writers::Format format,
                          const std::filesystem::path& output, trace::Progress& progress) {
    return without_gil([&] {
      return tables_of(
          writers::export_trace(readers::find_trace(paths), cut, format, output, progress));
    });
  });
}

void define(nb::module_& module) {
  readers::flight::unpickle = unpickle<readers::flight::DumpWalk>;
  readers::memory::unpickle = unpickle<readers::memory::SnapshotWalk>;
  const nb::exception<trace::FileError> file_error(module, "FileError");
  nb::class_<trace::Progress>(module, "Progress")
      .def(nb::init<>())
      .def("expect", &trace::Progress::expect)
      .def("advance", &trace::Progress::advance)
      .def_prop_ro("fraction", &trace::Progress::fraction);

  module.def("report", [](const Paths& paths, trace::Progress& progress) {
    return without_gil([&] { return analysis::report(readers::find_trace(paths), progress); });
  });
  module.def("brief_report", [](const Paths& paths, trace::Progress& progress) {
    return without_gil(
        [&] { return analysis::report(readers::find_trace(paths), progress, true); });
  });
  using Steps = std::optional<analysis::StepRange>;
  module.def(
      "diff",
      [](const Paths& before, const Paths& after, trace::Progress& progress, Steps before_steps,
         Steps after_steps) {
        return without_gil([&] {
          const trace::Trace first = readers::find_trace(before);
          return analysis::diff({first, before_steps}, {readers::find_trace(after), after_steps},
                                progress);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none() = nb::none(),
      nb::arg().none() = nb::none());
  module.def("status", [](const Paths& paths, trace::Progress& progress) {
    return without_gil([&] {
      return analysis::status::status(readers::find_trace(paths, readers::wick::Depth::kPresent),
                                      progress);
    });
  });
  nb::class_<pruning::Pruner>(module, "Pruner")
      .def(nb::init<std::filesystem::path, std::uint64_t, double>())
      .def("prune_some", &pruning::Pruner::prune_some)
      .def("prune_all", &pruning::Pruner::prune_all)
      .def_prop_ro("ended_bytes", &pruning::Pruner::ended_bytes)
      .def_prop_ro("ended_loop_bytes", &pruning::Pruner::ended_loop_bytes)
      .def_prop_ro("dropped", &pruning::Pruner::dropped);
  module.def("outline", [](const Paths& files) {
    return without_gil([&] {
      return analysis::outline(readers::wick::sources_for(files, readers::wick::Depth::kOutline));
    });
  });
  module.def("schemas", &schemas);
  define_data(module);
  define_export(module);
  define_stages(module);
  define_viewer(module);
}

}  // namespace
}  // namespace tracewick::bindings

NB_MODULE(_core, module) { tracewick::bindings::define(module); }
