#pragma once

#include "analysis/summary.hpp"

namespace tracewick::analysis::serving {

/// Compares the percentiles of the requests, engine steps and spans that both runs have.
Table latency_changes(const Summary& before, const Summary& after);

}  // namespace tracewick::analysis::serving
