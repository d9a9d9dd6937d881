#pragma once

// What is visible of a lane at one zoom.

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/view/index.hpp"
#include "analysis/view/search.hpp"

namespace tracewick::analysis::view {

/// One slice, or neighbours that are too narrow to be told apart.
struct Mark {
  trace::Interval time;
  trace::NameId name = 0;  ///< Of the longest slice.
  std::uint64_t count = 0;
  trace::Nanos busy = 0;
  std::uint64_t link = 0;  ///< A single slice's link, or the highest counter sample.
  bool matches = false;    ///< Any of its slices matches the search.
};

struct Zoom {
  trace::Interval time;
  trace::Nanos resolution = 0;  ///< A slice of this length or more has a mark of its own.
};

/// In time order. The work follows the number of marks, not that of slices.
std::vector<Mark> marks_of(const Index& index, const Lane& lane, const Row& row, Zoom zoom,
                           const Matches& matches);

struct Picture {
  /// For each lane a list of rows, and in each row for each mark: the gap since the mark before or
  /// the trace's start, the length, name, count, percentage busy, link, and 1 if it matches.
  std::string json;
  std::vector<trace::NameId> names;  ///< The names that `json` uses.
};

Picture picture_of(const Index& index, const std::vector<std::size_t>& lanes, Zoom zoom,
                   const Matches& matches);

/// The number of slices that start in each of `bins` equal parts of the trace, roughly.
std::vector<std::uint64_t> activity(const Index& index, std::size_t bins);

}  // namespace tracewick::analysis::view
