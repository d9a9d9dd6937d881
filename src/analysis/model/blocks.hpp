#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracewick::analysis::model {

struct ModulePath {
  std::string_view text;
  bool is_compiled = false;  ///< Its parts cannot be seen, so it may be like any block beside it.
};

/// For each of the paths, the same with a `*` for the number of each repeated block:
/// `layers.*.mlp`. Siblings are such blocks if they differ in their numbers and have like parts.
std::vector<std::string> folded_paths(const std::vector<ModulePath>& paths);

}  // namespace tracewick::analysis::model
