#pragma once

#include <string>
#include <string_view>

#include "trace/compiling.hpp"

/// Takes the gist from Dynamo's messages, which go on with hints, stacks and source text.
namespace tracewick::readers::torch_trace {

/// `payload` is one failed guard, or a JSON list of them with that of the latest graph first.
std::string recompile_reason_in(std::string_view payload);

/// Without a file if the message names none.
trace::GraphBreak graph_break_in(std::string_view message);

/// Dynamo reports its recompile limit as an exception, which usually is no failure.
void add_exception(std::string_view type, std::string_view message,
                   trace::Compilation& compilation);

}  // namespace tracewick::readers::torch_trace
