#pragma once

#include <vector>

#include "analysis/diff/step_costs.hpp"

namespace tracewick::analysis {

/// One thing in two runs. Its cost is zero in a run that lacks it.
struct Match {
  Subject subject;  ///< As the later run spells it, if that has it.
  Cost before;
  Cost after;
};

/// Pairs what is the same in both runs, though its file has moved or its line has shifted.
std::vector<Match> match(const Costs& before, const Costs& after);

}  // namespace tracewick::analysis
