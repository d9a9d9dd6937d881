#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tracewick::analysis::model {

struct ModulePath {
  std::string_view text;
  bool is_compiled = false;  ///< Its submodules are hidden, so it may match any sibling.
};

/// Returns each path with `*` for the number of a repeated block: `layers.*.mlp`. Siblings are
/// repeated blocks if they differ only in their numbers and have the same submodules.
std::vector<std::string> folded_paths(const std::vector<ModulePath>& paths);

}  // namespace tracewick::analysis::model
