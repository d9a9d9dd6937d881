#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trace/compiling.hpp"

/// Takes the gist from Dynamo's messages, which go on with hints, stacks and source text.
namespace tracewick::readers::torch_trace {

/// The first guard of a cached graph that a call did not pass.
struct FailedGuard {
  std::string graph;  ///< The graph's compile id. Empty in old logs.
  std::string text;
};

/// `payload` is one failed guard, or a JSON list of them that starts with the latest graph's.
std::vector<FailedGuard> failed_guards_in(std::string_view payload);

/// The result has no file if the message names none.
trace::GraphBreak graph_break_in(std::string_view message);

/// Dynamo reports its recompile limit as an exception, which usually is no failure.
void add_exception(std::string_view type, std::string_view message,
                   trace::Compilation& compilation);

}  // namespace tracewick::readers::torch_trace
