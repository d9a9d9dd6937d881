#pragma once

// The report's stages one by one, for running them in different processes.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/report.hpp"
#include "bindings/tables.hpp"
#include "readers/catalog.hpp"
#include "trace/packing.hpp"

namespace tracewick::bindings {

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

template <typename Work>
nb::bytes bytes_without_gil(const Work& work) {
  std::string made;
  {
    const nb::gil_scoped_release released;
    made = work();
  }
  return bytes_of(made);
}

inline trace::PartSource unpacked_source(std::string_view file) {
  return trace::unpack<readers::FoundFile>(file).source();
}

inline nb::list arranged_files(const Paths& paths, const std::vector<nb::bytes>& surveys) {
  std::vector<readers::Survey> sites;
  sites.reserve(surveys.size());
  for (const nb::bytes& one : surveys)
    sites.push_back(trace::unpack<readers::Survey>(view_of(one)));
  nb::list files;
  for (readers::FoundFile& file : readers::arrange(paths, std::move(sites))) {
    const std::vector<std::uint32_t> holders = std::exchange(file.sites, {});
    const std::string unended_on = file.listing.ended ? "" : file.listing.host;
    files.append(nb::make_tuple(std::filesystem::path(file.path), file.bytes, holders, unended_on,
                                bytes_of(trace::pack(file))));
  }
  return files;
}

inline nb::dict finish_joining(analysis::Joiner& joiner, const nb::callable& ask) {
  return to_python(std::move(joiner).finish([&ask](const auto& parts) {
    nb::list asked;
    for (const auto& [part, questions] : parts) {
      asked.append(nb::make_tuple(part, bytes_of(questions)));
    }
    std::vector<std::optional<std::string>> answers;
    for (const nb::handle answer : ask(asked)) {
      answers.emplace_back();
      if (!answer.is_none()) answers.back() = view_of(nb::cast<nb::bytes>(answer));
    }
    return answers;
  }));
}

inline void define_stages(nb::module_& module) {
  module.def("stage_layout", [] {
    return bytes_of(trace::layout_of<readers::Survey>() + analysis::stage_layout());
  });
  module.def("survey", [](const Paths& paths) {
    return bytes_without_gil([&] {
      readers::Survey survey = readers::survey(paths);
      readers::add_fingerprints(survey);
      return trace::pack(survey);
    });
  });
  module.def("arrange", &arranged_files);
  module.def(
      "summarize",
      [](const nb::bytes& file, std::size_t index, std::size_t count, bool is_brief) {
        return bytes_without_gil([=, packed = view_of(file)] {
          return analysis::packed_summary(unpacked_source(packed), {index, count}, is_brief);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg() = false);
  module.def("answer", [](const nb::bytes& file, const nb::bytes& questions) {
    return bytes_without_gil([packed = view_of(file), asked = view_of(questions)] {
      return analysis::packed_answers(unpacked_source(packed), asked);
    });
  });
  nb::class_<analysis::Joiner>(module, "Joiner")
      .def(nb::init<>())
      .def("add",
           [](analysis::Joiner& joiner, const nb::bytes& summary) { joiner.add(view_of(summary)); })
      .def("add_unreadable", &analysis::Joiner::add_unreadable)
      .def("finish", &finish_joining);
}

}  // namespace tracewick::bindings
