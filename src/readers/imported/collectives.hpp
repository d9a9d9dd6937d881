#pragma once

#include <span>
#include <vector>

#include "trace/part.hpp"

namespace tracewick::readers::imported {

/// Gives each of `processes` the collectives that torch's ranges and operators show on its threads.
/// `declared` are the groups that the file lists. Kernels are left to `time_device_calls`.
void find_collectives(const trace::Part& part, std::span<trace::Process> processes,
                      const std::vector<trace::Group>& declared);

}  // namespace tracewick::readers::imported
