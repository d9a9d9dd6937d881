#pragma once

#include <array>
#include <vector>

#include "analysis/compile/phases.hpp"
#include "trace/compiling.hpp"
#include "trace/table.hpp"

namespace tracewick::analysis::compile {

struct SelfTimes {
  trace::TimesBy<kPhaseLabels> by_phase;
  trace::Nanos total = 0;
};

/// One for each compilation. Each moment belongs to the stage that began last among those
/// running, on any thread and in any compilation, so no moment is counted twice.
std::vector<SelfTimes> self_times(const std::vector<trace::Compilation>& compilations);

}  // namespace tracewick::analysis::compile
