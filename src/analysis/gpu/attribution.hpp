#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/gpu/timeline.hpp"
#include "analysis/input.hpp"

namespace tracewick::analysis::gpu {

/// Which host code a process's device time was launched from. Work counts for its innermost
/// operator, and once for each module and annotation around its launch.
struct LaunchedTime {
  std::vector<Nanos> by_name;
  std::vector<Nanos> by_scope;  ///< Counts only the innermost scope.
  std::unordered_map<std::uint64_t, Nanos> by_operator_and_detail;
  std::unordered_map<std::uint64_t, Nanos> by_operator_and_function;
};

LaunchedTime launched_time(const Timeline& timeline);

/// Device time by shape, by caller and by module, summed over devices.
struct Attribution {
  struct ModuleTime {
    Nanos total = 0;
    Nanos self = 0;
    TRACEWICK_FIELDS(total, self)
  };

  std::map<std::array<std::string, 3>, Nanos> shapes;   ///< By operator, dimensions and types.
  std::map<std::array<std::string, 2>, Nanos> callers;  ///< By operator and function.
  std::map<std::string, ModuleTime> modules;
  TRACEWICK_FIELDS(shapes, callers, modules)

  void add(const Input& input);
  void finish(Tables& tables) const;
};

}  // namespace tracewick::analysis::gpu
