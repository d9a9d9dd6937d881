#pragma once

#include <optional>
#include <string>

#include "analysis/view/search.hpp"

namespace tracewick::analysis::view {

/// The code behind a piece of GPU work. For a backward pass, the module and function are those of
/// the forward operator.
struct Launcher {
  std::optional<Found> op;  ///< The innermost with a formula, or else the innermost.
  std::optional<Found> forward;
  std::optional<Found> function;  ///< The innermost of the user's.
  std::string shapes;
  bool is_of_like_call = false;  ///< `shapes` come from a similar call.
  std::string module;
  /// The operator's work over the time of all its kernels.
  std::optional<double> flops_per_second, bytes_per_second;
  std::size_t kernels = 0;
};

Launcher launcher_of(const Index& index, const Found& launch);

}  // namespace tracewick::analysis::view
