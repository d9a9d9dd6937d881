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

/// Returns one entry for each compilation. Each moment counts once, for the running stage that
/// began last, on any thread and in any compilation.
std::vector<SelfTimes> self_times(const std::vector<trace::Compilation>& compilations);

}  // namespace tracewick::analysis::compile
