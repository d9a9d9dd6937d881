#pragma once

#include <vector>

#include "analysis/history/history.hpp"
#include "analysis/ranks/stragglers.hpp"
#include "analysis/ranks/traffic.hpp"

namespace tracewick::analysis::ranks {

/// The work across ranks. src/analysis/ranks/README.md defines the figures.
struct Summary {
  std::vector<Participant> participants;
  std::vector<WholeTraffic> traffic;  ///< For the processes that lack some of their calls.
  TRACEWICK_FIELDS(participants, traffic)

  void add(const Input& input);
  /// Runs after the other analyses, because it moves their points in time to one clock.
  void finish(Tables& tables, History& history, const Ask& ask);
};

}  // namespace tracewick::analysis::ranks
