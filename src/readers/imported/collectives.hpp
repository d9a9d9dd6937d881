#pragma once

#include <vector>

#include "trace/part.hpp"

namespace tracewick::readers::imported {

/// The collectives that torch's ranges and operators show on a process's threads. `declared` are
/// the groups that the file lists. Kernels are left to `time_device_calls`.
trace::Communication find_collectives(const trace::Part& part, const trace::Process& process,
                                      const std::vector<trace::Group>& declared);

}  // namespace tracewick::readers::imported
