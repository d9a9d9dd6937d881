#pragma once

#include <map>
#include <optional>
#include <set>

#include "analysis/input.hpp"

namespace tracewick::analysis {

/// Which of the user's functions the backward passes of the steady steps lead back to.
struct Gradients {
  /// The time of the nodes that each function made itself, outside any module.
  std::map<trace::Name, Nanos> own_backward;
  /// The functions under which any node was made.
  std::set<trace::Name> learning;
  /// The time of the outermost functions that a learning module calls, and that make no node and
  /// call no module.
  std::map<trace::Name, Nanos> without_gradients_in_model;
  Nanos steps_time = 0;  ///< Of the steps that were looked at.
};

/// Nothing if no backward node has a sequence number. This reads all of the process's slices.
std::optional<Gradients> scan_gradients(const Input& input);

}  // namespace tracewick::analysis
