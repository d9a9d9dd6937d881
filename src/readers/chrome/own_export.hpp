#pragma once

#include "readers/imported/draft.hpp"
#include "readers/json/value.hpp"

namespace tracewick::readers::chrome {

/// Reads the `tracewick` object of our own exports, which holds what events cannot carry.
void read_own_header(const json::Value& header, imported::Draft& draft);
/// Reads one entry of `tracewickCollectives`, which follows the header.
void read_own_collective(const json::Value& entry, imported::Draft& draft);
void read_own_history(const json::Value& entry, imported::Draft& draft);
void read_own_totals(const json::Value& entry, imported::Draft& draft);
/// Reads one entry of `tracewickServing`.
void read_own_serving(const json::Value& entry, imported::Draft& draft);

}  // namespace tracewick::readers::chrome
