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

struct WholeRow {
  trace::Nanos origin = 0, length = 0;
  TRACEWICK_FIELDS(origin, length)
};

struct LaneGroupRow {
  trace::Owner owner;
  std::string name, host;
  trace::Interval time;
  TRACEWICK_FIELDS(owner, name, host, time)
};

struct LaneRow {
  std::size_t group = 0;
  view::LaneKind kind{};
  std::string title;
  bool annotations = false;
  std::uint64_t slices = 0;
  trace::Interval time;
  trace::Nanos from = 0;
  TRACEWICK_FIELDS(group, kind, title, annotations, slices, time, from)
};

struct NameRow {
  trace::NameId id = 0;
  std::string text, category, file;
  std::uint32_t line = 0;
  TRACEWICK_FIELDS(id, text, category, file, line)
};

struct MatchCountRow {
  std::uint64_t count = 0;
  TRACEWICK_FIELDS(count)
};

struct SliceRow {
  std::size_t lane = 0, row = 0;
  trace::Interval time;
  trace::NameId name = 0;
  std::uint64_t link = 0;
  TRACEWICK_FIELDS(lane, row, time, name, link)
};

struct SliceFactsRow {
  bool open = false, clipped = false, inherited = false;
  std::uint64_t count = 0;
  trace::Nanos longest = 0;
  TRACEWICK_FIELDS(open, clipped, inherited, count, longest)
};

struct ArgumentRow {
  std::string key, value;
  TRACEWICK_FIELDS(key, value)
};

/// Each answer fills some of these.
struct ViewTables {
  std::vector<WholeRow> whole;
  std::vector<LaneGroupRow> groups;
  std::vector<LaneRow> lanes;
  std::vector<NameRow> names;
  std::vector<MatchCountRow> matches;
  std::vector<SliceRow> found, linked;
  std::vector<SliceFactsRow> facts;
  std::vector<ArgumentRow> arguments;
  TRACEWICK_FIELDS(whole, groups, lanes, names, matches, found, linked, facts, arguments)

  analysis::Tables tables() && {
    analysis::Tables all;
    std::string_view titles = kFieldNames;
    with_fields([&](auto&... rows) {
      (all.emplace_back(std::string(trace::take_field_name(titles)), std::move(rows)), ...);
    });
    return all;
  }
};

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
      ViewTables answer{.whole = {{time.start, time.length()}}};
      for (const view::Group& group : index().groups())
        answer.groups.push_back({group.owner, group.name, group.host, relative(group.time)});
      for (const auto& [lane, group] : index().lanes()) {
        answer.lanes.push_back({.group = group,
                                .kind = lane->kind,
                                .title = lane->title,
                                .annotations = lane->annotations,
                                .slices = lane->slices,
                                .time = relative(lane->time),
                                .from = std::max(lane->complete_from, time.start) - time.start});
      }
      return std::move(answer).tables();
    });
  }

  std::vector<std::uint64_t> activity(std::size_t bins) const {
    const nb::gil_scoped_release released;
    return view::activity(index(), bins);
  }

  nb::dict names(const std::vector<trace::NameId>& ids) const {
    return without_gil([&] {
      ViewTables answer;
      for (const trace::NameId id : ids) {
        if (id >= index().names().size()) throw std::out_of_range("there is no such name");
        const trace::Name& name = index().names()[id];
        answer.names.push_back({.id = id,
                                .text = name.text,
                                .category = std::string(name.category_label()),
                                .file = name.file,
                                .line = name.line});
      }
      return std::move(answer).tables();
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
      return ViewTables{.matches = {{matches.use().count}},
                        .found = slices(found ? Founds{*found} : Founds{})}
          .tables();
    });
  }

  nb::dict slice(std::size_t lane, std::size_t row, trace::Nanos start, trace::Nanos end) const {
    return without_gil([&] {
      const auto found = longest_in(index(), lane, row, {absolute(start), absolute(end)});
      if (!found) throw std::out_of_range("no slice starts there");
      ViewTables answer{.found = slices({*found}), .linked = slices(linked_to(index(), *found))};
      for (const trace::Argument& argument : index().details()[found->slice.detail])
        answer.arguments.push_back({argument.key, argument.value});
      const view::NameUse& use = index().use_of(found->slice.name);
      answer.facts.push_back({.open = found->slice.has(trace::flag::kOpen),
                              .clipped = found->slice.has(trace::flag::kClipped),
                              .inherited = found->slice.has(trace::flag::kInherited),
                              .count = use.count,
                              .longest = use.longest});
      return std::move(answer).tables();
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

  [[nodiscard]] trace::Interval relative(trace::Interval time) const {
    return {time.start - index().time().start, time.end - index().time().start};
  }

  [[nodiscard]] std::vector<SliceRow> slices(const Founds& all) const {
    std::vector<SliceRow> rows;
    for (const auto& [place, one] : all) {
      rows.push_back({.lane = place.lane,
                      .row = place.row,
                      .time = relative(one.interval()),
                      .name = one.name,
                      .link = one.link});
    }
    return rows;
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
