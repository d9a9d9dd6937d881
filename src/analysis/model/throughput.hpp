#pragma once

#include "analysis/model/phases.hpp"

namespace tracewick::analysis::model {

/// Nothing unless the loop's batches are known.
std::optional<ThroughputRow> throughput_of(const Input& input, std::int64_t steady_steps);

}  // namespace tracewick::analysis::model
