#pragma once

#include "readers/imported/draft.hpp"
#include "readers/json/records.hpp"

namespace tracewick::readers::rocprof {

/// Reads the array that rocprofv3 writes under `rocprofiler-sdk-tool`: one entry a process.
void read_processes(json::Stream& stream, json::Batching batching, imported::Draft& draft);

}  // namespace tracewick::readers::rocprof
