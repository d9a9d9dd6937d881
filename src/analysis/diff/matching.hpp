#pragma once

#include <vector>

#include "analysis/diff/step_costs.hpp"

namespace tracewick::analysis {

/// One thing in two runs. Its cost is zero in a run that lacks it.
struct Match {
  Subject subject;  ///< As in the later run, if it is there.
  Cost before;
  Cost after;
};

/// Pairs the same names in two runs, even if a file has moved or a line has shifted.
std::vector<Match> match(const Costs& before, const Costs& after);

}  // namespace tracewick::analysis
