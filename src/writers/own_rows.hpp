#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/details.hpp"
#include "writers/cut.hpp"

namespace tracewick::writers {

/// A bar that is drawn for viewers from a process's tables. It is not a slice of any track.
struct Span {
  std::string_view category;
  std::string name;
  trace::Interval time;
  bool open = false;
  std::vector<trace::Argument> arguments;
  /// The ids of the arrows that end and begin at its start; 0 is none.
  std::uint64_t arriving = 0;
  std::uint64_t leaving = 0;
};

struct OwnRow {
  std::string name;
  std::vector<Span> spans;  ///< By start, and the enclosing one first.
};

/// Rows for the history and the steps. Named phases, imports and compilations follow, with a row
/// for each thread that has any.
std::vector<OwnRow> own_rows(const Excerpt& excerpt);

}  // namespace tracewick::writers
