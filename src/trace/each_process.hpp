#pragma once

#include <functional>

#include "trace/part.hpp"

namespace tracewick::trace {

/// Visits each process, for an analysis that keeps state for each name. If a file has many
/// processes and many names, each process comes in a part of its own, with only the names and
/// details that it uses.
void for_each_process(Part& part, const std::function<void(const Part&, Process&)>& visit);

}  // namespace tracewick::trace
