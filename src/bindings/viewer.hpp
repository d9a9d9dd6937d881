#pragma once

// `_core.Viewer`. Its times count from the trace's start, so that JavaScript holds them exactly.

#include <nanobind/stl/pair.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "analysis/report.hpp"
#include "analysis/view/picture.hpp"
#include "analysis/view/viewer.hpp"
#include "bindings/tables.hpp"
#include "readers/open.hpp"

namespace tracewick::bindings {

namespace view = analysis::view;

/// All but `read` and `flame` wait until the timeline is indexed, and may be called meanwhile.
class Viewer {
 public:
  explicit Viewer(const Paths& paths) : trace_(viewer_.watch(readers::find_trace(paths))) {}

  nb::dict read(trace::Progress& progress) {
    return without_gil([&] {
      analysis::Tables tables = analysis::report(trace_, progress);
      viewer_.finish();
      return tables;
    });
  }

  nb::dict flame(std::size_t most) const {
    return without_gil([&] { return viewer_.calls().tables(most); });
  }

  nb::dict layout() const {
    return without_gil([&] {
      const trace::Interval time = index().time();
      analysis::Table whole{"whole", {"origin", "length"}};
      whole.add(time.start, time.length());
      analysis::Table groups{"groups", {"pid", "rank", "name", "host", "start", "end"}};
      for (const view::Group& group : index().groups()) {
        groups.add(group.pid, group.rank, group.name, group.host, group.time.start - time.start,
                   group.time.end - time.start);
      }
      analysis::Table lanes{
          "lanes", {"group", "kind", "title", "annotations", "slices", "start", "end", "from"}};
      for (const auto& [lane, group] : index().lanes()) {
        lanes.add(group, label_of(lane->kind), lane->title, lane->annotations, lane->slices,
                  lane->time.start - time.start, lane->time.end - time.start,
                  std::max(lane->complete_from, time.start) - time.start);
      }
      return analysis::Tables{whole, std::move(groups), std::move(lanes)};
    });
  }

  std::vector<std::uint64_t> activity(std::size_t bins) const {
    const nb::gil_scoped_release released;
    return view::activity(index(), bins);
  }

  nb::dict names(const std::vector<trace::NameId>& ids) const {
    return without_gil([&] {
      analysis::Table names{"names", {"id", "text", "category", "file", "line"}};
      for (const trace::NameId id : ids) {
        if (id >= index().names().size()) throw std::out_of_range("there is no such name");
        const trace::Name& name = index().names()[id];
        names.add(id, name.text, name.category_label(), name.file, name.line);
      }
      return analysis::Tables{std::move(names)};
    });
  }

  std::pair<std::string, std::vector<trace::NameId>> picture(const std::vector<std::size_t>& lanes,
                                                             trace::Nanos start, trace::Nanos end,
                                                             trace::Nanos resolution,
                                                             const std::string& query) const {
    const nb::gil_scoped_release released;
    const view::Zoom zoom{{absolute(start), absolute(end)},
                          std::clamp<trace::Nanos>(resolution, 0, index().time().length())};
    view::Picture made = view::picture_of(index(), lanes, zoom, view::Matches(index(), query));
    return {std::move(made.json), std::move(made.names)};
  }

  /// The next match after a place, the one before it, or with a `direction` of 0 the longest.
  nb::dict find(const std::string& query, int direction, trace::Nanos start, std::size_t lane,
                std::size_t row) const {
    return without_gil([&] {
      const view::Matches matches(index(), query);
      const view::Place from{absolute(start), lane, row};
      const std::optional<view::Found> found =
          direction == 0 ? longest_match(index(), matches)
                         : (direction > 0 ? next_match(index(), matches, from)
                                          : previous_match(index(), matches, from));
      analysis::Table count{"matches", {"count"}};
      count.add(matches.use().count);
      return analysis::Tables{count, slices("found", found ? Founds{*found} : Founds{})};
    });
  }

  nb::dict slice(std::size_t lane, std::size_t row, trace::Nanos start, trace::Nanos end) const {
    return without_gil([&] {
      const auto found = longest_in(index(), lane, row, {absolute(start), absolute(end)});
      if (!found) throw std::out_of_range("no slice starts there");
      analysis::Table arguments{"arguments", {"key", "value"}};
      for (const trace::Argument& argument : index().details()[found->slice.detail]) {
        arguments.add(argument.key, argument.value);
      }
      const view::NameUse& use = index().use_of(found->slice.name);
      analysis::Table facts{"facts", {"open", "clipped", "inherited", "count", "longest"}};
      facts.add(found->slice.has(trace::flag::kOpen), found->slice.has(trace::flag::kClipped),
                found->slice.has(trace::flag::kInherited), use.count, use.longest);
      return analysis::Tables{slices("found", {*found}), facts, arguments,
                              slices("linked", linked_to(index(), *found))};
    });
  }

 private:
  using Founds = std::vector<view::Found>;

  [[nodiscard]] const view::Index& index() const {
    viewer_.wait_until_indexed();
    return viewer_.index();
  }

  [[nodiscard]] trace::Nanos absolute(trace::Nanos time) const {
    const trace::Interval whole = index().time();
    return whole.start + std::clamp<trace::Nanos>(time, -1, whole.length() + 1);
  }

  [[nodiscard]] analysis::Table slices(std::string title, const Founds& all) const {
    analysis::Table table{std::move(title), {"lane", "row", "start", "end", "name", "link"}};
    const trace::Nanos origin = index().time().start;
    for (const auto& [place, one] : all) {
      table.add(place.lane, place.row, one.start - origin, one.end - origin, one.name, one.link);
    }
    return table;
  }

  view::Viewer viewer_;
  trace::Trace trace_;
};

inline void define_viewer(nb::module_& module) {
  nb::class_<Viewer>(module, "Viewer")
      .def(nb::init<const Paths&>())
      .def("read", &Viewer::read)
      .def("flame", &Viewer::flame)
      .def("layout", &Viewer::layout)
      .def("activity", &Viewer::activity)
      .def("names", &Viewer::names)
      .def("picture", &Viewer::picture)
      .def("find", &Viewer::find)
      .def("slice", &Viewer::slice);
}

}  // namespace tracewick::bindings
