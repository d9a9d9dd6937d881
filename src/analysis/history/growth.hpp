#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "trace/history.hpp"

namespace tracewick::analysis {

/// Some rows of a history, with the names that they refer to.
struct Period {
  std::span<const trace::Stretch> rows;
  std::span<const trace::Name> names;
};

/// Where a step of the slow period spends more time than one of the usual period. Times are per
/// step.
struct Growth {
  /// The column of the history that grew by over half of the excess, if one did.
  std::string_view part;
  /// The user's function that holds over half of the excess, or else any code or kernel that does.
  std::optional<trace::Name> code;
  trace::Nanos code_growth = 0;
  bool is_new = false;          ///< The usual period did not run `code`.
  bool is_called_more = false;  ///< `code` is a function, with over twice as many calls.
  /// A callee of `code` whose self time has over half of the excess.
  std::optional<trace::Name> inside;
  /// Nearly all code takes longer, as it does on a machine that has become slower.
  bool is_uniform = false;
  /// Operators that ran before now take up to twice as long. Another process on the same core slows
  /// arithmetic in this way, and hardly slows Python.
  bool is_in_usual_operators = false;
  /// One Python function has nearly all of the excess. It is named even if the growth `is_uniform`,
  /// since a longer sleep or read also slows the tiny calls around it.
  bool is_in_one_function = false;
};

/// `excess` is how much longer a step of `slow` takes, or for how much longer it works.
Growth growth_between(const Period& usual, const Period& slow, trace::Nanos excess);

}  // namespace tracewick::analysis
