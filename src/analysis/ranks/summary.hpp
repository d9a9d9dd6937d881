#pragma once

#include <vector>

#include "analysis/input.hpp"
#include "analysis/ranks/stragglers.hpp"

namespace tracewick::analysis::ranks {

/// The work across ranks. docs/ranks.md defines the figures.
struct Summary {
  std::vector<Participant> participants;
  TRACEWICK_FIELDS(participants)

  void add(const Input& input);
  /// Comes after the other analyses, because it puts their points in time on one clock.
  void finish(Tables& tables, const Ask& ask);
};

}  // namespace tracewick::analysis::ranks
