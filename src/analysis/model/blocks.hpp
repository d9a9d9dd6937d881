#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracewick::analysis::model {

/// For each of the paths, the same with a `*` for the number of each repeated block:
/// `layers.*.mlp`. Siblings are such blocks if they differ in their numbers and have like parts.
std::vector<std::string> folded_paths(const std::vector<std::string_view>& paths);

}  // namespace tracewick::analysis::model
