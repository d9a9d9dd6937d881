#pragma once

// The rows with which `_core.Viewer` answers.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/table_types.hpp"
#include "analysis/view/lane.hpp"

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
  bool failed = false;
  TRACEWICK_FIELDS(owner, name, host, time, failed)
};

/// An interval of a process: the timeline's first view, a typical step, or a range whose events are
/// kept.
struct SightRow {
  std::size_t group = 0;
  trace::Interval time;
  TRACEWICK_FIELDS(group, time)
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
  bool wrapper = false;
  TRACEWICK_FIELDS(id, text, category, file, line, wrapper)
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

struct LauncherRow {
  std::string shapes, module;
  std::optional<double> flops_per_second, bytes_per_second;
  std::size_t kernels = 0;
  bool of_like_call = false;
  TRACEWICK_FIELDS(shapes, module, flops_per_second, bytes_per_second, kernels, of_like_call)
};

/// A row without a parent stands for its whole lane.
struct StackRow {
  std::size_t lane = 0;
  std::int64_t parent = -1;
  trace::NameId name = 0;
  std::uint64_t calls = 0;
  trace::Nanos total_ns = 0;
  TRACEWICK_FIELDS(lane, parent, name, calls, total_ns)
};

struct NameTotalRow {
  trace::NameId name = 0;
  std::uint64_t calls = 0;
  trace::Nanos total_ns = 0;
  std::optional<trace::Nanos> self_ns;  ///< An annotation has none.
  TRACEWICK_FIELDS(name, calls, total_ns, self_ns)
};

struct PathPieceRow {
  std::size_t lane = 0;
  trace::Interval time;
  TRACEWICK_FIELDS(lane, time)
};

/// Each of the viewer's answers fills some of these tables.
struct ViewTables {
  std::vector<WholeRow> whole;
  std::vector<LaneGroupRow> groups;
  std::vector<LaneRow> lanes;
  std::vector<NameRow> names;
  std::vector<MatchCountRow> matches;
  std::vector<SliceRow> found, linked;
  std::vector<SliceFactsRow> facts;
  std::vector<ArgumentRow> arguments;
  std::vector<SightRow> openings, typical_steps, kept;
  std::vector<LauncherRow> launchers;
  std::vector<SliceRow> operators, forward_operators, functions;
  std::vector<StackRow> stacks;
  std::vector<NameTotalRow> totals;
  std::vector<PathPieceRow> path;
  TRACEWICK_FIELDS(whole, groups, lanes, names, matches, found, linked, facts, arguments, openings,
                   typical_steps, kept, launchers, operators, forward_operators, functions, stacks,
                   totals, path)

  analysis::Tables tables() && {
    analysis::Tables all;
    std::string_view titles = kFieldNames;
    with_fields([&](auto&... rows) {
      (all.emplace_back(std::string(trace::take_field_name(titles)), std::move(rows)), ...);
    });
    return all;
  }
};

}  // namespace tracewick::bindings
